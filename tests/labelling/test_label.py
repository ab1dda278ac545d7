"""`phrasebox label`: its results, and all that can interrupt it."""

import hashlib
import json
import os
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from phrasebox.encoders.owlvit import OwlVit
from phrasebox.labelling.journal import open_journal
from phrasebox.upgrade import RETIRED_FINGERPRINT, warn_of_retired_model
from phrasebox.values.photo import open_photo
from tests.support.helpers import EXAMPLES, SPOON, example, overlap

pytestmark = pytest.mark.weights

QUICK = ["--model", "similarity", "--speed", "fast"]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def table(tmp_path):
    for name in ("coffee.jpg", "cat.jpg"):
        shutil.copy(EXAMPLES / name, tmp_path)
    (tmp_path / "cut.jpg").write_bytes((EXAMPLES / "cat.jpg").read_bytes()[:5000])
    rows = [
        "coffee.jpg,a spoon",
        "gone.jpg,a dog",
        "cat.jpg,a cat",
        "cut.jpg,a cat",
        "cat.jpg,",
        "coffee.jpg,a cup on a saucer",
    ]
    (tmp_path / "list.csv").write_text("\n".join(["photo,caption", *rows]))
    return tmp_path / "list.csv"


@pytest.fixture
def encodings(monkeypatch):
    encode, names = OwlVit.encode, []

    def noted(self, photo):
        regions = encode(self, photo)
        names.append(photo.name)
        return regions

    monkeypatch.setattr(OwlVit, "encode", noted)
    return names


def test_results_are_the_librarys_in_order_and_bad_rows_are_recorded(cli, table, model, coffee, encodings):
    out = table.with_name("out.jsonl")
    result = cli("label", table, "--out", out)
    first, second, third = lines(out)
    assert (result.returncode, "3 of 6 rows labelled, 3 failed" in result.stderr, len(encodings)) == (0, True, 2)
    assert (first["caption"], second["image"]) == ("a spoon", "cat.jpg")
    photo = {"image": "coffee.jpg", "image_digest": open_photo(EXAMPLES / "coffee.jpg").image_digest}
    assert third == photo | model.ground(coffee, "a cup on a saucer").to_dict()
    failures = lines(table.with_name("out.jsonl.run") / "failed.jsonl")
    assert [failure["row"][-6:] for failure in failures] == ["line 3", "line 5", "line 6"]
    assert all(
        cause in failure["error"]
        for cause, failure in zip(("no such photo", "decoded", "empty"), failures, strict=True)
    )


def test_a_second_run_does_only_what_is_new_and_mixes_no_settings(cli, table, encodings):
    command = ["label", table, "--out", table.with_name("out.jsonl"), *QUICK]
    table.write_text("photo,caption\ncoffee.jpg,a spoon\ngone.jpg,a cat")
    cli(*command)
    shutil.copy(EXAMPLES / "cat.jpg", table.with_name("gone.jpg"))
    assert "2 of 2 rows" in cli(*command).stderr
    assert [name[-8:] for name in encodings] == ["ffee.jpg", "gone.jpg"]
    for option, value in (("model", "graph"), ("speed", "balanced"), ("threshold", 0.1)):
        assert f"differ in {option}" in cli(*command, f"--{option}", value).stderr
    assert cli(*command, "--threshold", 1, "--overwrite").returncode == 0
    assert lines(command[3])[0]["phrases"][0]["box"] is None


@pytest.fixture
def released_run(table, monkeypatch):
    """The output of a run of version 0.1.0 with its default model, met by a later version with one more row to do."""
    shutil.copytree(Path(__file__).parents[1] / "released/run-1-default", table.parent, dirs_exist_ok=True)
    os.utime(table.with_name("coffee.jpg"), (1_700_000_000,) * 2)
    table.write_text("photo,caption\ncoffee.jpg,a spoon\ncat.jpg,a cat")
    monkeypatch.setattr("phrasebox.labelling.worker.__version__", "9.0.0")
    return table.with_name("out.jsonl")


def test_a_released_run_of_graph_1_goes_on_with_graph_and_says_so(cli, table, released_run, encodings):
    command, (done,) = ["label", table, "--out", released_run, "--speed", "fast"], lines(released_run)
    assert "differ in model" in cli(*command, "--model", "similarity").stderr
    warn_of_retired_model.cache_clear()
    said = cli(*command, "--model", "graph-1").stderr
    assert "from phrasebox 0.1.0" in said and "goes on with graph" in said
    spoon, cat = lines(released_run)
    assert (spoon, cat["model"], len(encodings)) == (done, "graph-3", 1) and cat["phrases"][0]["box"]
    again = cli(*command)
    assert again.returncode == 0 and "0.1.0" not in again.stderr and len(encodings) == 1


def test_a_released_run_knows_its_model_though_fingerprints_now_cover_more_files(cli, table, released_run):
    folder = shutil.copytree(Path(__file__).parents[1] / "released/model-1", table.with_name("own"))
    settings = table.with_name("out.jsonl.run") / "settings.json"
    as_released = hashlib.sha256((folder / "model.json").read_bytes()).hexdigest()[:16]
    settings.write_text(settings.read_text().replace(RETIRED_FINGERPRINT, as_released))
    command = ["label", table, "--out", released_run, "--speed", "fast", "--model", folder]
    (folder / "tokenizer.json").write_text("{}")
    assert "1 of 2 photos are done" in cli(*command).stderr
    (folder / "tokenizer.json").write_text("[]")
    assert "differ in model" in cli(*command).stderr


def test_an_output_that_was_corrected_is_not_replaced_and_one_run_has_the_journal(cli, table):
    out = table.with_name("out.jsonl")
    cli("label", table, "--out", out, *QUICK)
    with open_journal(table.with_name("out.jsonl.run")):
        assert "another phrasebox" in cli("label", table, "--out", out, *QUICK).stderr
    out.write_text("my corrections")
    assert cli("label", table, "--out", out, *QUICK).returncode == 2
    assert out.read_text() == "my corrections"


def test_a_folder_with_classes_and_a_conversion_from_any_format(cli, table, tmp_path_factory):
    out = tmp_path_factory.mktemp("elsewhere")
    (out / "classes.txt").write_text("cat\nspoon\n")
    assert (
        cli(
            "label", table.parent, "--classes", out / "classes.txt", "--format", "yolo", "--out", out / "yolo", *QUICK
        ).returncode
        == 0
    )
    assert [(out / f"yolo/labels/{name}.txt").read_text()[0] for name in ("cat", "coffee")] == ["0", "1"]
    assert cli("convert", out / "yolo", "--out", out / "run.jsonl").returncode == 0
    assert overlap(lines(out / "run.jsonl")[1]["phrases"][1]["instances"][0]["box"], SPOON) > 0.6


def test_its_own_exports_are_never_taken_for_photos(cli, tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("cat.jpg", "coffee.jpg"):
        shutil.copy(EXAMPLES / name, tmp_path / "photos")
    (tmp_path / "list.csv").write_text("image,caption\ncat.jpg,a cat\ncoffee.jpg,a cup")
    command = ["label", tmp_path / "list.csv", "--out", tmp_path / "out.jsonl", *QUICK]
    assert "2 photos were found elsewhere" in cli(*command).stderr
    for name in ("pictures", "yolo", "voc"):
        assert cli("convert", command[3], "--format", name, "--out", tmp_path / name).returncode == 0
    assert "2 of 2 rows" in cli(*command, "--overwrite").stderr
    cli("label", tmp_path, "--caption", "a cat", "--out", tmp_path / "all.jsonl", *QUICK)
    assert [line["image"] for line in lines(tmp_path / "all.jsonl")] == ["photos/cat.jpg", "photos/coffee.jpg"]
    shutil.copytree(tmp_path / "photos", tmp_path / "backup")
    assert "2 of 2 rows" in cli(*command).stderr  # Finished rows keep their photos.
    for folder in ("photos", "backup"):
        (tmp_path / folder / "cat.jpg").unlink()
    assert "cat.jpg: no such photo" in cli(*command).stderr


def test_a_row_fails_if_its_photo_fits_another_row_better(cli, tmp_path):
    (tmp_path / "june").mkdir()
    shutil.copy(EXAMPLES / "cat.jpg", tmp_path / "june/1.jpg")
    (tmp_path / "list.csv").write_text("image,caption\nD:/may/1.jpg,a cat\nD:/june/1.jpg,a cat")
    assert "1 failed" in cli("label", tmp_path / "list.csv", "--out", tmp_path / "out.jsonl", *QUICK).stderr
    assert [line["image"] for line in lines(tmp_path / "out.jsonl")] == ["D:/june/1.jpg"]


def test_the_summary_counts_each_class_and_warns_of_none(cli, table):
    table.write_text("photo,threshold\ncat.jpg,0.1\ncoffee.jpg,0.1")
    table.with_name("classes.txt").write_text("cat\nbulldozer\n")
    command = ["label", table, "--classes", table.with_name("classes.txt"), *QUICK]
    assert "bulldozer is read as" in cli(*command, "--explain", "--out", table.with_name("out.jsonl")).stderr
    assert not list(table.parent.glob("out*"))
    told = cli(*command, "--out", table.with_name("out.jsonl")).stderr
    count = len(lines(table.with_name("out.jsonl"))[0]["phrases"][0]["instances"])
    assert all(
        part in told for part in (f"cat: {count} box", "No box was found for 'bulldozer'", "ignoring 'threshold'")
    )
    assert "in any photo" in cli(*command, "--threshold", 1, "--out", table.with_name("none.jsonl")).stderr


@pytest.mark.parametrize(("old", "new", "has_checksums"), [('"width": 6', '"width": 7', True), ("{", "[", False)])
def test_a_damaged_result_is_named_and_labelled_again(cli, table, old, new, has_checksums):
    out = table.with_name("out.csv")
    cli("label", table, "--out", out, *QUICK)
    sound = out.read_bytes()
    with closing(sqlite3.connect(table.with_name("out.csv.run") / "journal.sqlite")) as database, database:
        database.execute("UPDATE results SET line = replace(line, ?, ?)", [old, new])
        if not has_checksums:
            database.execute("DROP TABLE checksums")
    assert "damaged" in cli("convert", out, "--out", table.with_name("out.jsonl")).stderr
    assert "damaged" in cli("label", table, "--out", out, *QUICK).stderr
    assert out.read_bytes() == sound


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """A function from an output's name to the command, and the bytes that an unbroken run writes."""
    folder, rows = tmp_path_factory.mktemp("collection"), []
    for number in range(18):
        example(("coffee", "astronaut", "cat")[number % 3]).rotate(number).save(folder / f"{number}.jpg")
        rows += [f"{number}.jpg,{caption}" for caption in ("a cup on a saucer", f"{number + 2} cats near a woman")]
    random.Random(0).shuffle(rows)
    (folder / "list.csv").write_text("\n".join(["image,caption", *rows, "gone.jpg,a dog"]))

    def command(out):
        return [sys.executable, "-m", "phrasebox", "label", folder / "list.csv", "--out", out, "--speed", "fast"]

    subprocess.run(command(folder / "whole.jsonl"), check=True)
    return command, (folder / "whole.jsonl").read_bytes()


def test_twenty_kills_lose_and_double_nothing(collection, tmp_path):
    (command, whole), out, rng = collection, tmp_path / "out.jsonl", random.Random(0)
    journal_log = tmp_path / "out.jsonl.run/journal.sqlite-wal"
    for _ in range(20):
        started = time.time_ns()
        with subprocess.Popen(command(out), stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not changed_since(journal_log, started):
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 1.3))
            process.kill()
        assert not out.exists() or out.read_bytes() == whole
    subprocess.run(command(out), check=True)
    assert out.read_bytes() == whole
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.jsonl", "out.jsonl.run"]


def changed_since(path, nanoseconds):
    try:
        return path.stat().st_mtime_ns > nanoseconds
    except FileNotFoundError:
        return False


def test_a_full_disk_is_one_line_and_the_run_resumes(collection, tmp_path):
    (command, whole), out = collection, tmp_path / "out.jsonl"
    for size in (0, 150_000):
        result = subprocess.run(
            command(out),
            capture_output=True,
            text=True,
            preexec_fn=lambda size=size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        )
        assert (result.returncode, "make room" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert "Resuming" in subprocess.run(command(out), capture_output=True, text=True).stderr
    assert out.read_bytes() == whole


# Loaded by every Python process of the run. It records each address that is asked for, and lets only loopback through.
WATCHMAN = """
import pathlib, sys

def watch(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and isinstance(arguments[1], tuple)):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        with pathlib.Path(__file__).with_name("hosts.txt").open("a") as file:
            print(host, file=file)
        if host not in ("127.0.0.1", "::1", "localhost"):
            raise ConnectionRefusedError(host)

sys.addaudithook(watch)
"""


def test_ray_gives_the_same_output_though_a_worker_is_killed_and_stays_on_loopback(collection, tmp_path):
    (command, whole), out = collection, tmp_path / "out.jsonl"
    (tmp_path / "sitecustomize.py").write_text(WATCHMAN)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "RAY_worker_niceness": "0"}
    with psutil.Popen([*map(str, command(out)), "--ray"], env=environment) as driver:
        busy = []
        while not busy:
            assert driver.poll() is None, "the run ended before a worker could be killed"
            time.sleep(0.1)
            titles = {child: title_of(child) for child in driver.children(recursive=True)}
            busy = [child for child, title in titles.items() if "MapWorker" in title and ".submit" in title]
        listening = [
            link.laddr.ip
            for child in titles
            if child.is_running()
            for link in child.net_connections()
            if link.status == "LISTEN"
        ]
        # The first may be at work before the second has started. While it is held, the run cannot end.
        busy[0].suspend()
        workers_at_once, give_up = 0, time.monotonic() + 120
        while workers_at_once < 2 and time.monotonic() < give_up:
            time.sleep(0.1)
            workers_at_once = sum("MapWorker" in title_of(child) for child in driver.children(recursive=True))
        busy[0].kill()
        assert driver.wait() == 0
    assert workers_at_once >= 2
    assert {address.removeprefix("::ffff:") for address in listening} <= {"127.0.0.1", "::1"}
    assert set((tmp_path / "hosts.txt").read_text().split()) <= {"127.0.0.1", "::1", "localhost"}
    assert out.read_bytes() == whole


def title_of(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""
