"""`phrasebox label`, from its arguments to its output, and whether it may resume a run."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from phrasebox.datasets.labels import Labels
from phrasebox.datasets.photos import run_folder
from phrasebox.errors import PhraseboxError, require_extra
from phrasebox.files import read_bytes, write_lines
from phrasebox.labelling.exports import Output
from phrasebox.labelling.journal import Journal, open_journal
from phrasebox.labelling.rows import Input, Row
from phrasebox.labelling.worker import VERSION_KEY, LabelSettings, Worker
from phrasebox.language.checks import check_caption
from phrasebox.loading import GRAPH, fingerprint
from phrasebox.model import check_options
from phrasebox.progress import counted, log, progress
from phrasebox.runtime.folder import SETTINGS_FILE
from phrasebox.upgrade import RETIRED_MODELS, warn_of_retired_model

FAILURES_FILE = "failed.jsonl"
_MOST_NAMED = 20
_FIRST_VERSION = "0.1.0"


def check_request(captions: Sequence[str], settings: LabelSettings, ray: str | None) -> None:
    """All that can be refused before the input is read."""
    if ray:
        require_extra("ray", "--ray")
    if settings.classes and captions:
        raise PhraseboxError("give --classes or --caption, not both")
    check_options(settings.threshold)
    for caption in captions:
        check_caption(caption)


def label(source: Input, captions: Sequence[str], settings: LabelSettings, output: Output, ray: str | None) -> None:
    """With `captions`, every photo gets those in place of its own. `ray` is an address, or "local"."""
    if settings.tile and not settings.classes:
        raise PhraseboxError("--tile goes with --classes")
    settings.identity()  # A model or a speed that does not exist is refused before anything is written.
    folder = run_folder(output.path)
    if not folder.exists():
        output.check_replaceable()
    with open_journal(folder) as journal:
        output.check_replaceable(journal.wrote)
        if not output.overwrite and (before := journal.identity()) is not None:
            check_resumable(settings, before, folder)
        journal.begin(settings, source.photos, output.overwrite)
        if damaged := journal.damaged_keys():
            log.warning(f"{folder}: {len(damaged):,} results are damaged, and are labelled again")
            journal.drop(damaged)
        asked: list[str | None] = [None] if settings.classes else [*captions]
        rows: Iterator[Row] = source.rows
        if asked:
            rows = (replace(row, caption=caption, spans=None) for row in rows for caption in asked)
        total = journal.take_rows(rows, source.photos, once_each=bool(asked))
        if not total:
            raise PhraseboxError(f"the input has no rows, and no photos are in {source.photos.path}")
        journal.drop(journal.changed_keys())
        _work(journal, settings, ray)

        failed = sum(1 for _ in journal.failures())
        write_lines(folder / FAILURES_FILE, (json.dumps(failure) + "\n" for failure in journal.failures()))
        first = "{row}: {error}".format(**next(journal.failures())) if failed else ""
        if failed == total:
            raise PhraseboxError(f"none of the {total:,} rows could be labelled. The first: {first}")
        labels = Labels(journal.records, source.photos, output.url_prefix)
        output.write(labels, journal.wrote, journal.remember_output)
        log.info(f"Wrote {output.path}: {total - failed:,} of {total:,} rows labelled, {failed:,} failed")
        _log_counts(labels)
        # A data set's reader has told of its own.
        if not source.is_dataset and (elsewhere := journal.photos_found_elsewhere()):
            log.warning(elsewhere)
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
        answered = Worker(settings, pending).label(journal.tasks())
    for answers in progress(answered, "Labelling", unit="photo", total=total, initial=total - pending):
        journal.keep(answers)


def _log_counts(labels: Labels) -> None:
    boxes, photos, phrase_count = Counter[str](), Counter[str](), 0
    for record in labels.records():
        phrase_count += len(record.result.phrases)
        for phrase in record.result.phrases:
            name = phrase.text if labels.is_detection else ""
            boxes[name] += len(phrase.instances)
            photos[name] += bool(phrase.instances)
    if labels.is_detection:
        for name, count in boxes.items():
            log.info(f"  {name}: {counted(count, 'box', 'boxes')} in {counted(photos[name], 'photo')}")
    else:
        log.info(f"  {photos['']:,} of {counted(phrase_count, 'phrase')} with a box")
    advice = "try other words or a lower --threshold" + (", or --tile for small things" if labels.is_detection else "")
    if not boxes.total():
        log.warning(f"No box was found in any photo: {advice}")
    elif unfound := [name for name, count in boxes.items() if not count]:
        more = f" and {len(unfound) - _MOST_NAMED:,} more" if len(unfound) > _MOST_NAMED else ""
        log.warning(f"No box was found for {', '.join(map(repr, unfound[:_MOST_NAMED]))}{more}: {advice}")


def check_resumable(settings: LabelSettings, before: dict[str, Any], folder: Path) -> None:
    """Other settings than `before` are refused, but an upgrade does not end a run."""
    model, version = before.get("model"), before.get(VERSION_KEY)
    now = settings.identity()
    if model in RETIRED_MODELS and now["model"] == fingerprint(GRAPH):
        warn_of_retired_model(RETIRED_MODELS[model])
        now["model"] = model
    if version == _FIRST_VERSION != now[VERSION_KEY] and model == _first_fingerprint(Path(settings.model)):
        now["model"] = model
    changed = [key for key, value in now.items() if value != before.get(key)]
    if refused := [key for key in changed if key != VERSION_KEY]:
        raise PhraseboxError(
            f"{folder}: holds results that differ in {', '.join(refused)}; repeat that run's command, "
            "choose another --out, or start again with --overwrite"
        )
    if changed:
        log.warning(
            f"{folder}: its results so far are from phrasebox {version}, and this version may find other boxes; "
            "--overwrite labels them all again"
        )


def _first_fingerprint(model: Path) -> str:
    """As the first version took it, without an aligned model's tokenizer and labels."""
    files = sorted([*model.glob(SETTINGS_FILE), *model.glob(f"*/{SETTINGS_FILE}")])
    return hashlib.sha256(b"".join(map(read_bytes, files))).hexdigest()[:16]
