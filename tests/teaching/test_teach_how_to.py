import json
import re
import shlex
from pathlib import Path

import pytest

from tests.support.drawn_parts import CROSS, DISC, SIZE, drawn, finds_exactly, write_coco

pytestmark = pytest.mark.weights

PAGE = (Path(__file__).parents[2] / "docs/own-data.md").read_text(encoding="utf-8")
NAMES = {DISC: "washer", CROSS: "bracket"}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def reviewed(task):
    """What Label Studio exports after someone has boxed each part."""
    boxes, (width, height) = drawn(int(Path(task["data"]["image"]).stem))[1], SIZE
    values = [
        {"x": 100 * left / width, "y": 100 * top / height, "rectanglelabels": [name]}
        | {"width": 100 * (right - left) / width, "height": 100 * (bottom - top) / height}
        for category, name in NAMES.items()
        for left, top, right, bottom in boxes[category]
    ]
    regions = [{"type": "rectanglelabels", "value": value} for value in values]
    return task | {"annotations": [{"result": regions}], "predictions": [17]}


def test_the_how_to_runs_and_its_model_has_learned_the_corrections(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_coco(Path("photos"), range(3)).unlink()
    Path("classes.yaml").write_text(blocks("yaml")[0])
    printed = []
    for line in "".join(blocks("sh")).splitlines():
        if "corrected.json" in line:
            tasks = list(map(reviewed, json.loads(Path("review.json").read_text())))
            Path("corrected.json").write_text(json.dumps(tasks[:2]))
            Path("more.json").write_text(json.dumps(tasks[2:]))
        result = cli(*shlex.split(line)[1:])
        assert result.returncode == 0, result.stderr
        printed.append(result.stdout)
    assert printed[0].count("example") == 3
    assert "Learned from 3 photos" in printed[-1]
    assert len(next(Path("dataset/labels").rglob("2.txt")).read_text().splitlines()) == 5

    variables = {}
    for block in blocks("python"):
        exec(block, variables)
        (washer,) = (phrase for phrase in variables["result"].phrases if phrase.text == "washer")
        assert finds_exactly(washer, drawn(1)[1][DISC])
