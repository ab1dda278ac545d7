"""The review page: how many edits its suggestions save, and how quickly it answers.

python benchmarks/review.py edits DOMAINS [NAME...]   # each holds images/ and annotations/train50.json
python benchmarks/review.py speed PHOTOS [--copies N]  # in Chromium; PHOTOS is a folder of JPEG files
"""

import argparse
import io
import itertools
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
from speed import processor

from phrasebox.datasets.example import Example
from phrasebox.datasets.formats import read_dataset
from phrasebox.values.boxes import iou

TEACH_EVERY = 10
STEPS = 30
# Milliseconds from a key to the frame that shows its effect. `isDone` is asked before each frame.
TIMED_KEY = """async ([key, condition]) => {
    const frame = () => new Promise(requestAnimationFrame);
    const [isDone, start] = [conditions[condition], performance.now()];
    stage.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    if (condition === "shown") await new Promise((resume) => addEventListener("hashchange", resume, { once: true }));
    do await frame(); while (!isDone());
    await new Promise((resume) => setTimeout(resume));
    return performance.now() - start;
}"""
CONDITIONS = """() => { window.conditions = {
    shown: () => !frame.hidden && !document.getElementById("stage-note").textContent,
    saved: () => saving.textContent === "Saved",
}; }"""


@contextmanager
def reviewing(photos: Path) -> Iterator[httpx.Client]:
    command = [sys.executable, "-m", "phrasebox", "review", photos, "--out", photos.parent / "project", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if "Serving" in line).split()[3]
            threading.Thread(target=server.stderr.read).start()  # A full pipe would stop the server.
            hooks = {"response": [httpx.Response.raise_for_status]}
            with httpx.Client(base_url=address, timeout=600, trust_env=False, event_hooks=hooks) as client:
                yield client
        finally:
            server.terminate()
            server.wait()


def finished_job(client: httpx.Client, path: str, **body: object) -> dict:
    client.post(path, json=body)
    while (job := client.get("v1/project").json()["job"])["state"] == "running":
        time.sleep(0.2)
    if job["fault"]:
        raise SystemExit(job["fault"])
    return job


def needed_edits(suggested: list[dict], true: list[dict], least_iou: float) -> Counter:
    """A suggestion on a true box is kept, or given its class. Any other is deleted, and the missed boxes are drawn."""
    suggested_xyxy, true_xyxy = (np.reshape([one["box"] for one in boxes], (-1, 4)) for boxes in (suggested, true))
    overlaps = iou(suggested_xyxy[:, None], true_xyxy)
    pairs = [
        (suggested[row]["class_id"] != true[column]["class_id"], -overlaps[row, column], row, column)
        for row, column in np.argwhere(overlaps >= least_iou)
    ]
    rows, columns, reclassed = set(), set(), 0
    for is_other_class, _, row, column in sorted(pairs):
        if row not in rows and column not in columns:
            rows.add(row)
            columns.add(column)
            reclassed += is_other_class
    return Counter(drawn=len(true) - len(columns), deleted=len(suggested) - len(rows), reclassed=reclassed)


def true_boxes(example: Example, photo: dict, class_ids: dict[int, int]) -> list[dict]:
    size = [photo["width"], photo["height"]] * 2
    boxes = ((target.class_id, box) for target in example.targets for box in target.boxes_xyxy)
    scaled = ((class_ids[kind], np.clip(np.divide(box, example.frame * 2), 0, 1) * size) for kind, box in boxes)
    return [{"class_id": kind, "box": box.tolist()} for kind, box in scaled if (box[2:] > box[:2]).all()]


def count_edits(domain: Path, photos: Path) -> str:
    """Goes from the folder to a YOLO export, through the routes that the page uses."""
    dataset = read_dataset(domain / "annotations/train50.json", None, domain / "images")
    for number, example in enumerate(dataset.examples):
        shutil.copy(example.photo, photos / f"{number:04}{example.photo.suffix}")
    edits, tight_edits, counted_boxes, all_boxes = Counter(), Counter(), 0, 0
    with reviewing(photos) as client:
        class_ids = {kind.id: client.post("v1/classes", json={"name": kind.name}).json() for kind in dataset.classes}
        for done, (photo_id, example) in enumerate(zip(client.get("v1/photos").json(), dataset.examples, strict=True)):
            if done and done % TEACH_EVERY == 0:
                finished_job(client, "v1/teach")
            photo = client.post(f"v1/photos/{photo_id}/suggestions").json()
            true = true_boxes(example, photo, class_ids)
            all_boxes += len(true)
            if done >= TEACH_EVERY:
                counted_boxes += len(true)
                edits += needed_edits(photo["suggestions"], true, 0.5)
                tight_edits += needed_edits(photo["suggestions"], true, 0.75)
            decisions = {"boxes": true, "is_reviewed": True}
            client.put(f"v1/photos/{photo_id}", json={"revision": photo["revision"], "decisions": decisions})
        number = finished_job(client, "v1/exports", format="yolo")["export"]["number"]
        with zipfile.ZipFile(io.BytesIO(client.get(f"v1/exports/{number}").content)) as archive:
            lines = sum(len(archive.read(name).splitlines()) for name in archive.namelist() if "/labels/" in name)
    if lines != all_boxes:
        raise SystemExit(f"the export has {lines} boxes, and the project {all_boxes}")
    shares = (f"{counts.total() / counted_boxes:.0%}" for counts in (edits, tight_edits))
    return " | ".join(
        map(str, [domain.name, counted_boxes, edits["drawn"], edits["deleted"], edits["reclassed"], *shares])
    )


def time_page(source: Path, photos: Path, copies: int) -> None:
    """With more photos than the steps go through, the model is at work in the background all the while."""
    from playwright.sync_api import sync_playwright

    files = [Path(shutil.copy(path, photos.parent)) for path in sorted(source.glob("*.jpg"))[: STEPS + 1]]
    for number, path in zip(range(copies), itertools.cycle(files)):
        (photos / f"{number:06}.jpg").hardlink_to(path)
    start = time.perf_counter()
    with reviewing(photos) as client, sync_playwright() as playwright:
        print(f"{copies:,} photos; the command serves after {time.perf_counter() - start:.1f} s")
        client.post("v1/classes", json={"name": "thing", "threshold": 0.01})
        for photo_id in client.get("v1/photos").json()[: STEPS + 1]:
            client.post(f"v1/photos/{photo_id}/suggestions")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto(str(client.base_url))
        page.locator("#grid img[src]").first.wait_for()
        print(f"The grid shows its first photo after {time.perf_counter() - start:.1f} s")
        page.locator("#grid .card").first.click()
        page.evaluate(CONDITIONS)
        times = {"Saving an edit": [], "Going to the next photo": []}
        for _ in range(STEPS):
            for measured, step in zip(times.values(), (["n", "saved"], ["Enter", "shown"]), strict=True):
                page.wait_for_timeout(300)  # A quick person.
                measured.append(page.evaluate(TIMED_KEY, step))
    for name, measured in times.items():
        print(f"{name}: median {np.median(measured):.0f} ms, 90th percentile {np.percentile(measured, 90):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["edits", "speed"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--copies", type=int, default=50_000)
    arguments = parser.parse_args()
    print(processor())
    if arguments.what == "speed":
        with tempfile.TemporaryDirectory() as scratch:
            return time_page(arguments.folder, Path(tempfile.mkdtemp(dir=scratch)), arguments.copies)
    print("Set | Boxes | Drawn | Deleted | Reclassed | Edits for each box | At IoU 0.75")
    for name in arguments.names or sorted(path.name for path in arguments.folder.iterdir()):
        with tempfile.TemporaryDirectory() as scratch:
            print(count_edits(arguments.folder / name, Path(tempfile.mkdtemp(dir=scratch))), flush=True)
    return None


if __name__ == "__main__":
    main()
