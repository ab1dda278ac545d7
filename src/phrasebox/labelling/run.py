"""`phrasebox label` and `phrasebox convert`, from their arguments to their output."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from phrasebox.datasets.formats import first_line
from phrasebox.datasets.labels import Labels
from phrasebox.datasets.photos import PhotoFolder, run_folder
from phrasebox.datasets.results import parse_record, read_records
from phrasebox.errors import PhraseboxError
from phrasebox.files import write_lines
from phrasebox.labelling.exports import check_replaceable, digest_of, export
from phrasebox.labelling.journal import JOURNAL_FILE, Journal, open_journal
from phrasebox.labelling.rows import Input, Row
from phrasebox.labelling.worker import LabelSettings, Worker
from phrasebox.progress import log, progress

FAILURES_FILE = "failed.jsonl"


@dataclass(frozen=True)
class Output:
    path: Path
    format: str
    url_prefix: str | None
    overwrite: bool


def label(source: Input, captions: list[str], settings: LabelSettings, output: Output, ray: str | None) -> None:
    """With `captions`, every photo gets those in place of its own. `ray` is an address, or "local"."""
    identity, folder = settings.identity(), run_folder(output.path)
    if not folder.exists():
        check_replaceable(output.path, output.overwrite)
    with open_journal(folder) as journal:
        check_replaceable(output.path, output.overwrite, journal.wrote)
        journal.begin(identity, source.photos, output.overwrite)
        asked: list[str | None] = [None] if settings.classes else [*captions]
        rows: Iterator[Row] = source.rows
        if asked:
            rows = (replace(row, caption=caption, spans=None) for row in rows for caption in asked)
        total = journal.take_rows(rows, source.photos, once_each=bool(asked))
        if not total:
            raise PhraseboxError(f"the input has no rows, and no photos are in {source.photos.path}")
        _work(journal, settings, ray)

        failed = sum(1 for _ in journal.failures())
        write_lines(folder / FAILURES_FILE, (json.dumps(failure) + "\n" for failure in journal.failures()))
        first = "{row}: {error}".format(**next(journal.failures())) if failed else ""
        if failed == total:
            raise PhraseboxError(f"none of the {total:,} rows could be labelled. The first: {first}")
        check_replaceable(output.path, output.overwrite, journal.wrote)  # Hours may have passed.
        export(
            _labels_of(journal, source.photos, output.url_prefix), output.format, output.path, journal.remember_output
        )
    log.info(f"Wrote {output.path}: {total - failed:,} of {total:,} rows labelled, {failed:,} failed")
    if failed:
        log.warning(f"{folder / FAILURES_FILE} lists the failures. The first: {first}")


def _work(journal: Journal, settings: LabelSettings, ray: str | None) -> None:
    pending, total = journal.photo_counts()
    if pending < total:
        log.info(f"Resuming: {total - pending:,} of {total:,} photos are done")
    if not pending:
        return
    if ray:
        from phrasebox.labelling.cluster import answers_on_ray

        answered = answers_on_ray(journal.tasks(), settings, ray)
    else:
        answered = Worker(settings).label(journal.tasks())
    for answers in progress(answered, "Labelling", unit="photo", total=total, initial=total - pending):
        journal.keep(answers)


@contextmanager
def finished_run(path: Path, photos: Path | None, url_prefix: str | None) -> Iterator[Labels]:
    """The results of a run that wrote `path`. Our JSONL is read itself, so that corrections in it count."""
    folder = PhotoFolder.of_file(path, photos)
    if not path.exists():
        unfinished = run_folder(path).exists()
        raise PhraseboxError(
            f"{path}: {'its run is not finished; repeat its command' if unfinished else 'no such file or folder'}"
        )
    first = first_line(path)[1] if path.is_file() else None
    if isinstance(first, dict) and "phrases" in first:
        yield Labels(lambda: read_records(path), folder, url_prefix)
    elif (run_folder(path) / JOURNAL_FILE).is_file():
        with open_journal(run_folder(path)) as journal:
            if journal.photo_counts()[0] or not any(journal.lines()):
                raise PhraseboxError(f"{path}: its run is not finished; repeat its command")
            if not journal.wrote(digest_of(path)):
                raise PhraseboxError(f"{path}: has changed since its run, whose results would lack those changes")
            yield _labels_of(journal, folder, url_prefix)
    else:
        raise PhraseboxError(
            f"{path}: neither phrasebox's JSONL, nor an output with its {run_folder(path).name} folder beside it"
        )


def _labels_of(journal: Journal, photos: PhotoFolder, url_prefix: str | None) -> Labels:
    return Labels(lambda: (parse_record(json.loads(line)) for line in journal.lines()), photos, url_prefix)
