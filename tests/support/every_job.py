"""Runs every job once with the default model: python -m tests.support.every_job FOLDER"""

import io
import sys
from contextlib import redirect_stdout
from pathlib import Path

import phrasebox
from phrasebox.cli.main import app
from phrasebox.mcp.folder import Folder
from phrasebox.mcp.tools import Tools
from phrasebox.runtime.session import Compute
from tests.support.helpers import CUP, EXAMPLES, example, overlap, save_tiny, served, write_flickr
from tests.support.reviewing import add_class, reviewed, suggested, write_coco, write_photos
from tests.support.videos import write_video

COFFEE, CAPTION = EXAMPLES / "coffee.jpg", "a full cup on a saucer"


def command(*arguments):
    with redirect_stdout(io.StringIO()) as printed:
        app.main(list(map(str, arguments)), standalone_mode=False)
    return printed.getvalue()


def finds_the_cup(model):
    return overlap(model.ground(COFFEE, CAPTION, threshold=0).phrases[0].box, CUP) > 0.6


def main(work):
    model, fast = phrasebox.load(), ("--speed", "fast")
    assert finds_the_cup(model)
    cup = phrasebox.ObjectClass("thing", examples=[(COFFEE, CUP)])
    assert all(phrase.instances for phrase in model.detect(COFFEE, ["spoon", cup]).phrases)
    command("ground", COFFEE, CAPTION, *fast, "--masks", "--draw", work / "drawn.png")
    command("detect", EXAMPLES / "astronaut.jpg", "face", *fast, "--blur", work / "blurred.png")

    video = write_video(work / "cup.mp4", [example("coffee")] * 2)
    assert command("track", video, "cup", *fast, "--draw", work / "drawn.mp4").split()[-2:] == ["cup", "1"]

    photos, flickr = write_photos(work / "photos", 2), write_flickr(work)
    boxes = write_coco(work / "boxes.json", photos, [1, 2])
    command("label", photos, "--caption", "a cup", *fast, "--out", work / "labels.jsonl")
    command("convert", work / "labels.jsonl", "--out", work / "labels.csv")
    command("evaluate", flickr, "--end-to-end", *fast)
    command("teach", boxes, *fast, "--out", work / "taught")
    assert finds_the_cup(phrasebox.load(work / "taught", speed="fast"))

    command("index", flickr / "images", *fast, "--out", work / "index")
    assert "coffee.jpg" in command("search", work / "index", "a cup on a saucer")
    tools = Tools(Folder(work), model, Compute())
    assert "coffee.jpg" in str(tools.search("a cup on a saucer"))
    with served(model) as client:
        reply = client.post("v1/ground", files={"image": COFFEE.read_bytes()}, data={"caption": CAPTION})
        assert reply.raise_for_status().json()["model"] == model.name
    with reviewed(photos, work / "project") as client:
        add_class(client, "cup")
        assert suggested(client, 1)

    # A new model must not fall back on the deleted files either, whatever the default is when it is used.
    train = ("train", "graph", flickr, "--epochs", 1, "--out")
    command(*train, work / "new", "--from-scratch")
    command(*train, work / "tuned", "--model", "graph-open")
    save_tiny("BertModel", work / "bert")
    steps = ("--pretrain-steps", 1, "--steps", 1, "--agreement-steps", 1, "--alpha", 0.1)
    command("train", "aligned", flickr, "--model", work / "bert", *steps, *fast, "--out", work / "aligned")
    for name in ("new", "tuned", "aligned"):
        assert len(phrasebox.load(work / name, speed="fast").ground(COFFEE, CAPTION).phrases) == 2
    print(model.name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
