"""How the time to take in a table grows when all of its photos have one name. No model is run.

python benchmarks/rows.py
"""

import tempfile
import time
from pathlib import Path

from phrasebox.datasets.labels import UniqueStems
from phrasebox.labelling.journal import open_journal
from phrasebox.labelling.rows import open_input

SPELLINGS = {"as on disk": "{}/frame.jpg", "from another machine": "D:\\old\\{}\\FRAME.JPG", "bare": "frame.jpg"}


def seconds_to_take_rows(folder: Path, spelling: str, count: int) -> float:
    table = folder / "rows.csv"
    table.write_text("image,caption\n" + "".join(f"{spelling.format(number)},a cat\n" for number in range(count)))
    start = time.process_time()
    source = open_input(table, captions=True, split=None, photos=None, names={})
    with tempfile.TemporaryDirectory() as run, open_journal(Path(run)) as journal:
        journal.take_rows(source.rows, source.photos, once_each=False)
        assert sum(1 for _ in journal.tasks()) == (0 if spelling == SPELLINGS["bare"] else count)
    stems = UniqueStems()  # As an export names its files.
    for _ in range(count):
        stems.take("frame")
    return time.process_time() - start


def main() -> None:
    print("Microseconds of processor time for each row, by how photos are named\nrows", *SPELLINGS, sep=" | ")
    with tempfile.TemporaryDirectory() as name:
        folder, made = Path(name), 0
        for count in (2_000, 20_000, 200_000):
            for number in range(made, count):
                (folder / str(number)).mkdir()
                (folder / str(number) / "frame.jpg").touch()
            made = count
            times = (seconds_to_take_rows(folder, spelling, count) for spelling in SPELLINGS.values())
            print(f"{count:,}", *(f"{1e6 * seconds / count:.0f}" for seconds in times), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
