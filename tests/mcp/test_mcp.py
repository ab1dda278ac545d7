"""`phrasebox mcp`, through the official client."""

import asyncio
import base64
import hashlib
import io
import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from PIL import Image

import phrasebox
from phrasebox.errors import SetupError
from phrasebox.labelling.rows import open_input
from phrasebox.mcp.folder import Folder
from phrasebox.mcp.server import create_server
from phrasebox.mcp.tools import Tools
from phrasebox.runtime.session import Compute
from phrasebox.search.indexing import index_photos
from phrasebox.search.worker import IndexSettings
from tests.support.helpers import CUP, EXAMPLES, example, overlap

PROJECT = Path(__file__).parents[2]
weights = pytest.mark.weights


@pytest.fixture(scope="module")
def fast():
    return phrasebox.load(speed="fast", threads=1)


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    """The folder "photos", whose index also holds the cat of "private", by a link to it and one to its folder."""
    top = tmp_path_factory.mktemp("mcp")
    for name, source in {"photos/coffee.jpg": "coffee", "photos/pets/cat.jpg": "cat", "private/tom.jpg": "cat"}.items():
        (top / name).parent.mkdir(exist_ok=True)
        shutil.copy(EXAMPLES / f"{source}.jpg", top / name)
    (top / "photos/linked.jpg").symlink_to("../private/tom.jpg")
    (top / "photos/linked").symlink_to("../private")
    source = open_input(top / "photos", captions=False, split=None, photos=None, names={})
    index_photos(source, top / "photos/photos.index", IndexSettings("fast"), ray=None, overwrite=False)
    return top


@pytest.fixture
def root(indexed, tmp_path):
    return shutil.copytree(indexed, tmp_path / "copy", symlinks=True) / "photos"


def server_of(root, model, index=None):
    return create_server(Tools(Folder(root), model, Compute.choose("cpu", 1), index))


def ask(server, *calls):
    """The tools by name, and the result of each (tool, arguments). The calls are all sent at once."""

    async def session():
        async with Client(server) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            return tools, *await asyncio.gather(*(client.call_tool(*call) for call in calls))

    return asyncio.run(session())


def refusals(server, *calls):
    _, *results = ask(server, *calls)
    assert [result.is_error for result in results] == [True] * len(calls)
    return [result.content[0].text for result in results]


def state_of(folder):
    """A folder's time tells of a file that was made and removed again."""
    return {
        path: (path.lstat().st_mtime_ns, path.is_file() and hashlib.sha256(path.read_bytes()).digest())
        for path in (folder, *folder.rglob("*"))
    }


def found(result):
    return [(phrase["text"], phrase["presence"], phrase["instances"]) for phrase in result["phrases"]]


@weights
def test_on_stdio_the_tools_give_pythons_results_and_write_nothing(root, fast):
    caption, before = "a chipped cup on a saucer, but not the spoon", state_of(root.parent)
    command = ["-m", "phrasebox", "mcp", str(root), "--speed", "fast", "--threads", "1"]
    tools, *results = ask(
        StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ)),
        ("list_photos", {}),
        ("ground", {"photo": "coffee.jpg", "caption": caption, "picture": True}),
        ("detect", {"photo": str(root / "coffee.jpg"), "classes": ["cup", "zebra"], "threshold": 0.1}),
        ("search", {"query": "a cup", "picture": True}),
    )
    assert state_of(root.parent) == before
    assert all(tool.annotations.read_only_hint and tool.output_schema for tool in tools.values())
    listing, grounded, detected, searched = (result.structured_content for result in results)
    assert [json.loads(result.content[0].text) for result in results] == [listing, grounded, detected, searched]
    assert listing["names"] == ["pets/", "photos.index/", "coffee.jpg"]

    expected = fast.ground(root / "coffee.jpg", caption).to_dict()
    assert found(grounded) == found(expected)
    assert all(grounded[key] == expected[key] for key in ("width", "height", "main", "match"))
    assert grounded["relations"][0] == expected["relations"][0]
    assert (grounded["phrases"][0]["unchecked"], grounded["phrases"][2]["excluded"]) == (["chipped"], True)
    assert found(detected) == found(fast.detect(root / "coffee.jpg", ["cup", "zebra"], threshold=0.1).to_dict())
    assert overlap(detected["phrases"][0]["instances"][0]["box"], CUP) > 0.7
    (hit,) = phrasebox.open_index(root / "photos.index", model=fast, threads=1).search("a cup")
    assert [(one["photo"], one["score"], found(one["grounding"])) for one in searched["hits"]] == [
        ("coffee.jpg", hit.score, found(hit.grounding.to_dict()))
    ]

    assert [len(result.content) for result in results] == [1, 2, 1, 2]
    for result in results[1::2]:
        assert Image.open(io.BytesIO(base64.b64decode(result.content[1].data))).format == "JPEG"


@weights
def test_a_path_outside_is_refused_just_as_a_missing_one_is(root, fast):
    private = root.parent / "private"
    (root / "loop").symlink_to("loop")
    (root / "past-loop.jpg").symlink_to("loop/../linked.jpg")
    shutil.copytree(private, root.with_name("photos-old"))
    names = ["missing.jpg", "../private/tom.jpg", "../private/missing.jpg", str(private / "tom.jpg"), "a\0.jpg"]
    names += ["linked.jpg", "linked/tom.jpg", "linked/../photos/coffee.jpg", "past-loop.jpg", f"{root}-old/tom.jpg"]
    server = server_of(root, fast)
    for tool, key, rest, paths in (
        ("ground", "photo", {"caption": "a cat"}, names),
        ("detect", "photo", {"classes": ["cat"]}, names),
        ("search", "query", {}, names),
        ("list_photos", "subfolder", {}, ["missing", "..", "linked", "loop", str(private)]),
    ):
        messages = refusals(server, *((tool, {key: path} | rest) for path in paths))
        (message,) = {message.replace(repr(path), "", 1) for message, path in zip(messages, paths, strict=True)}
        assert "paths that leave it are refused" in message


@weights
def test_a_hit_outside_is_neither_given_nor_read(root, fast):
    in_python = phrasebox.open_index(root / "photos.index", model=fast)
    assert len(in_python.search(root / "pets/cat.jpg", threshold=0)) == 4
    server, call = server_of(root, fast), ("search", {"query": "pets/cat.jpg", "threshold": 0})
    _, result = ask(server, call)
    assert [hit["photo"] for hit in result.structured_content["hits"]] == ["pets/cat.jpg", "coffee.jpg"]
    # Only by reading it could a search tell that it has changed.
    example("astronaut").save(root.parent / "private/tom.jpg")
    assert "linked" in in_python.search(root / "pets/cat.jpg").note
    assert ask(server, call)[1].structured_content == result.structured_content


@weights
def test_an_index_outside_or_of_photos_outside_is_refused(root, fast):
    search, outside = ("search", {"query": "a cat"}), root.parent / "private/photos.index"
    shutil.move(root / "photos.index", outside)
    (root / "linked.index").symlink_to(outside)
    (root / "half.index").mkdir()
    (root / "half.index/index.sqlite").symlink_to(outside / "index.sqlite")
    assert "no index to search; make one with `phrasebox index" in refusals(server_of(root, fast), search)[0]
    for index in (outside, root / "linked.index", root / "half.index"):
        with pytest.raises(phrasebox.PhraseboxError, match="not an index inside the folder"):
            server_of(root, fast, index)

    shutil.copytree(outside, root / "pets/parent.index")
    assert "its photos are not in the folder" in refusals(server_of(root / "pets", fast), search)[0]
    shutil.copytree(outside, root / "pets/second.index")
    assert "several indexes" in refusals(server_of(root / "pets", fast), search)[0]


@weights
def test_an_index_that_is_being_written_is_not_searched_stale(root, fast):
    with closing(sqlite3.connect(root / "photos.index/index.sqlite")) as writer:
        writer.executescript("DELETE FROM photos")
        assert "is being written" in refusals(server_of(root, fast), ("search", {"query": "a cat"}))[0]


@weights
def test_a_photo_is_encoded_once_until_it_changes(root, fast, monkeypatch):
    encoded, encode = [], fast.encoder.encode
    monkeypatch.setattr(fast.encoder, "encode", lambda photo: encoded.append(photo) or encode(photo))
    (root / "same.jpg").symlink_to("coffee.jpg")
    server, detect = server_of(root, fast), ("detect", {"photo": "same.jpg", "classes": ["cup"], "picture": True})
    _, *results = ask(server, detect, ("ground", {"photo": "coffee.jpg", "caption": "a spoon"}), detect)
    assert (len(encoded), [result.structured_content["width"] for result in results]) == (1, [600] * 3)
    example("cat").resize((2000, 1500)).save(root / "coffee.jpg")
    _, result = ask(server, detect)
    assert result.structured_content["width"] == 2000
    assert Image.open(io.BytesIO(base64.b64decode(result.content[1].data))).width == 1200


@weights
def test_a_taught_model_names_its_classes_and_needs_none(root):
    model = phrasebox.load(PROJECT / "tests/released/taught-1", speed="fast")
    tools, result = ask(server_of(root, model), ("detect", {"photo": "coffee.jpg"}))
    assert model.classes[0].name in tools["detect"].description
    assert found(result.structured_content) == found(model.detect(root / "coffee.jpg").to_dict())


@weights
def test_a_long_listing_comes_in_pages_without_what_is_no_photo(tmp_path, fast):
    photos = [f"many/{number:03}.jpg" for number in range(205)]
    for name in (*photos, "many/notes.txt", "many/.hidden.jpg", "many/@eaDir/a.jpg", os.fsdecode(b"many/\xff.jpg")):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    calls = [("list_photos", {"subfolder": "many/", "offset": offset}) for offset in (0, 200)]
    _, *pages = ask(server_of(tmp_path, fast), *calls)
    assert [page.structured_content for page in pages] == [
        {"names": photos[:200], "total": 205},
        {"names": photos[200:], "total": 205},
    ]


@weights
def test_bad_input_gets_its_cause_but_a_fault_of_the_machine_does_not(root, fast, monkeypatch):
    def fail(*_, **__):
        raise SetupError("/somewhere/private cannot be written")

    (root / "notes.jpg").write_text("hello")
    os.mkfifo(root / "pipe.jpg")
    causes = {
        "not a photo": ("ground", {"photo": "notes.jpg", "caption": "a cat"}),
        "no such file": ("ground", {"photo": "pipe.jpg", "caption": "a cat"}),
        "the caption is empty": ("ground", {"photo": "coffee.jpg", "caption": ""}),
        "say which classes": ("detect", {"photo": "coffee.jpg"}),
        "threshold": ("search", {"query": "a cat", "threshold": 2}),
    }
    server = server_of(root, fast)
    for cause, message in zip(causes, refusals(server, *causes.values()), strict=True):
        assert cause in message
    monkeypatch.setattr(fast, "ground", fail)
    (message,) = refusals(server, ("ground", {"photo": "coffee.jpg", "caption": "a cat"}))
    assert "log says why" in message and "private" not in message


def test_the_command_names_a_missing_folder_or_extra(cli, tmp_path, monkeypatch):
    result = cli("mcp", tmp_path / "nowhere")
    assert (result.returncode, result.stdout) == (2, "") and "no such folder" in result.stderr
    monkeypatch.setitem(sys.modules, "mcp", None)
    result = cli("mcp", tmp_path)
    assert (result.returncode, result.stdout) == (1, "") and "pip install '.[mcp]'" in result.stderr
