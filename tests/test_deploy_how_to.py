"""The commands of docs/deploy.md, but for pip's: scripts/check_install installs from a folder of wheels."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from phrasebox import Grounding
from phrasebox.loading import taught_folder
from phrasebox.runtime.prepared import Pretrained
from tests.support.drawn_parts import BLOCK, CROSS, DISC, drawn, finds_exactly, write_coco
from tests.support.helpers import client_of, overlap

PAGE = (Path(__file__).parents[1] / "docs/deploy.md").read_text(encoding="utf-8")


def shell(line):
    return subprocess.run(["bash", "-c", line], check=True, capture_output=True, text=True).stdout


@pytest.mark.weights
def test_the_how_to_serves_the_taught_classes_with_only_what_it_downloaded(cli, tmp_path, monkeypatch):
    lines = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
    replies, networks, needed_by = [], set(), {}

    def serve(app, *_):
        with client_of(app) as client:
            assert client.post("/v1/detect").status_code == 401
            address = str(client.base_url).rstrip("/")
            for line in (line for line in lines if line.startswith("curl")):
                replies.append(json.loads(shell(line.replace("http://127.0.0.1:8000", address))))

    folder = Pretrained.folder
    monkeypatch.setattr(Pretrained, "folder", lambda self: networks.add(folder(self)) or folder(self))
    monkeypatch.setattr("phrasebox.cli.serve.run", serve)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    write_coco(Path("photos"), range(3))
    photo, boxes = drawn(7)
    photo.save("tray.png")
    for line in lines:
        program, command, *words = shlex.split(line)
        if program == "export":
            name = command.partition("=")[0]
            monkeypatch.setenv(name, shell(f'{line}; printf %s "${name}"'))
        elif program == "phrasebox":
            result = cli(command, *words, "--speed", "fast", *["--port", "0"] * (command == "serve"))
            assert result.returncode == 0, result.stderr
            needed_by[command] = set(networks)

    assert needed_by["download"] and needed_by["serve"] == needed_by["download"]
    assert taught_folder("my-model").base == "graph-open"
    detected, grounded = map(Grounding.from_dict, replies)
    assert [phrase.text for phrase in detected.phrases] == [DISC, CROSS, BLOCK]
    assert all(finds_exactly(phrase, boxes[phrase.text]) for phrase in detected.phrases)
    assert overlap(grounded.phrases[0].box, boxes[BLOCK][0]) > 0.5
