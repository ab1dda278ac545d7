"""How soon the search page shows its hits, in Chromium: python benchmarks/search_page.py WORK [--photos N]

The index is simulated as in benchmarks/search_scale.py, from what benchmarks/search.py left in WORK. Its files are
links to real photos, once as they are and once enlarged to a phone's 12 megapixels. No two queries share a thumbnail.
"""

import argparse
import itertools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright
from search_scale import QUERIES, build
from speed import processor

from phrasebox.search.files import stamp_of
from phrasebox.search.store import open_store, photo_folder, settings_for

# Milliseconds from the reply's last byte to the frame in which every card has its pixels, and the number of cards.
TIMED = """async () => {
    const isShown = () => hits.ariaBusy === "false" && [...hits.querySelectorAll("img")].every(one => one.naturalWidth);
    do await new Promise(requestAnimationFrame); while (!isShown());
    const reply = performance.getEntriesByType("resource").find(({ name }) => name.endsWith("/v1/search"));
    return [performance.now() - reply.responseEnd, hits.children.length];
}"""


def link_photos(index: Path, originals: list[Path], folder: Path, count: int) -> None:
    folder.mkdir()
    with open_store(index, to_write=True) as store, store.database:
        store.set_settings(settings_for(index, folder, store.settings()["speed"]))
        for number, original in zip(range(count), itertools.cycle(originals)):
            (folder / f"{number}.jpg").hardlink_to(original)
        for path in folder.iterdir():  # Afterwards, since each new link touches its file.
            store.set_file(path.name, *stamp_of(path))


def timed(index: Path) -> str:
    command = [sys.executable, "-m", "phrasebox", "serve", "--index", index, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            address = next(line for line in server.stderr if "Serving" in line).split()[3]
            browser, measured = playwright.chromium.launch(executable_path=shutil.which("chromium")), []
            for text in QUERIES:
                with browser.new_page() as page:
                    page.goto(f"{address}search")
                    page.keyboard.type(f"{text}\n")
                    measured.append(page.evaluate(TIMED))
        finally:
            server.terminate()
    times = [milliseconds for milliseconds, cards in measured if cards]
    return f"{len(times)} queries, median {np.median(times):.0f} ms, slowest {max(times):.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--photos", type=int, default=10_000)
    options = parser.parse_args()
    with open_store(options.work / "coco-more") as store:
        real = sorted(photo_folder(store).glob("*.jpg"))[:50]
    print(processor())
    with tempfile.TemporaryDirectory() as scratch:
        build(options.work, index := Path(scratch) / "index", options.photos)
        for name, size in (("as they are", None), ("12 megapixels", (4032, 3024))):
            originals = [Path(scratch) / f"{name} {path.name}" for path in real]
            for path, original in zip(real, originals, strict=True):
                image = Image.open(path).convert("RGB")
                if size:  # With a sensor's noise, which is what makes such a file large.
                    image = Image.blend(image.resize(size), Image.effect_noise(size, 30).convert("RGB"), 0.1)
                image.save(original, quality=92)
            link_photos(index, originals, Path(scratch) / name, options.photos)
            megabytes = np.mean([path.stat().st_size for path in originals]) / 1e6
            print(f"Photos {name}, of {megabytes:.1f} MB: {timed(index)}", flush=True)


if __name__ == "__main__":
    main()
