"""`phrasebox index` beside `phrasebox label`, on the same photos. Run it when idle.

Usage: python benchmarks/search_indexing.py PHOTO_FOLDER [--photos N]
"""

import argparse
import itertools
import json
import sys
import tempfile
from pathlib import Path

from speed import processor, run

from phrasebox.datasets.photos import photos_under


def measured(command: str, photos: list[Path]) -> tuple[float, float, int]:
    """Seconds and peak megabytes of the whole command, and the bytes of what it wrote."""
    with tempfile.TemporaryDirectory() as folder:
        rows, out = Path(folder, "rows.jsonl"), Path(folder, "out")
        rows.write_text(
            "".join(json.dumps({"image": str(path), "caption": "a man with a dog"}) + "\n" for path in photos)
        )
        seconds, megabytes = run([sys.executable, "-m", "phrasebox", command, str(rows), "--out", str(out)])
        return seconds, megabytes, sum(file.stat().st_size for file in out.glob("*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=500)
    options = parser.parse_args()
    photos = list(itertools.islice(photos_under(options.folder.resolve()), options.photos))
    print(processor())
    tenth, whole = measured("index", photos[: len(photos) // 10]), measured("index", photos)
    labelled = measured("label", photos)
    print(
        f"index, {len(photos):,} photos: {whole[0]:.1f} s, {whole[1]:.0f} MB, {whole[2] / len(photos):,.0f} B a photo"
    )
    print(f"Ten times the photos: {whole[0] / tenth[0]:.1f}× the time, {whole[1] / tenth[1]:.2f}× the memory")
    print(f"label, one caption each: {labelled[0]:.1f} s; index takes {whole[0] / labelled[0]:.2f}× as long")


if __name__ == "__main__":
    main()
