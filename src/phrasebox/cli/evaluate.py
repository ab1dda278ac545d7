"""`phrasebox evaluate`."""

import json
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from phrasebox.cli import options
from phrasebox.cli.terminal import printable, table
from phrasebox.errors import PhraseboxError
from phrasebox.files import write_lines
from phrasebox.loading import default_model
from phrasebox.model import check_options
from phrasebox.outputs import check_replaceable, locked
from phrasebox.progress import log


@click.command()
@click.argument("dataset", type=options.PATH)
@options.name("--split", help="The split to measure on.  [default: val, or the only one]")
@options.file("--predictions", help="Score this JSONL file. No model or photo is needed.")
@options.flag("--end-to-end", help="Find the phrases in plain text, in place of the annotated spans.")
@options.name("--baseline", help="A model or predictions file to compare with, on the same photos.")
@options.file("--report", help="Write an HTML page with the errors.")
@options.file("--save-predictions", help="Write the model's predictions as JSONL.")
@options.flag("--overwrite", help="Replace the files of --report and --save-predictions, whatever they hold.")
@options.count("--max-photos", help="Measure on at most N photos, evenly spread.")
@options.share("--threshold", help="With classes: where precision and recall are taken.  [default: as in detect]")
@options.tile
@options.flag("--masks", help="With classes: also mask AP.")
@options.as_json
@options.photos
@options.loader_with_phrases
def evaluate(
    dataset: Path,
    split: str | None,
    predictions: Path | None,
    end_to_end: bool,
    baseline: str | None,
    report: Path | None,
    save_predictions: Path | None,
    overwrite: bool,
    max_photos: int | None,
    threshold: float | None,
    tile: bool,
    masks: bool,
    as_json: bool,
    photos: Path | None,
    loader: options.Loader,
) -> None:
    """Measure a model, or anyone's predictions, on a data set.

    DATASET is a file or folder with boxes. Its format is recognised from its files.
    """
    from phrasebox.datasets.formats import read_dataset
    from phrasebox.evaluation.job import Job, Subject
    from phrasebox.evaluation.report import is_report, write_report

    if predictions and (loader.model != default_model() or loader.detector or end_to_end or tile or save_predictions):
        raise PhraseboxError(
            "--predictions is scored as it is: leave out --model, --detector, --end-to-end, --tile and "
            "--save-predictions"
        )
    baseline_file = Path(baseline) if baseline and Path(baseline).is_file() else None
    if report and save_predictions and report.resolve() == save_predictions.resolve():
        raise PhraseboxError(f"{report}: --report and --save-predictions need a file each")
    check_options(threshold)
    plain = replace(loader, detector=None)  # So that `--baseline graph` shows what a detector gains.
    other: Subject | None = baseline_file or (partial(plain.load, baseline) if baseline else None)
    with ExitStack() as locks:
        for path in filter(None, (report, save_predictions)):
            options.check_output(path, dataset, predictions, baseline_file)
            locks.enter_context(locked(path))
            # Predictions look like the results of `label`, which may have taken days, or been corrected by hand.
            check_replaceable(path, is_report, overwrite=overwrite or (path == report and is_report(path)))
        job = Job(read_dataset(dataset, split, photos), end_to_end, tile, threshold, max_photos, masks)
        evaluation = job.evaluate(predictions or loader.load, other)

        print(json.dumps(evaluation.summary, default=asdict) if as_json else _in_words(evaluation.summary))
        if save_predictions:
            write_lines(save_predictions, (json.dumps(record) + "\n" for record in evaluation.records))
            log.info(f"Wrote {save_predictions}")
        if report:
            write_report(report, evaluation.summary, evaluation.outcomes)
            log.info(f"Wrote {report}")


def _in_words(summary: dict[str, Any]) -> str:
    from phrasebox.evaluation.report import category_rows, headline, summary_rows, threshold_rows

    title = printable(f"{summary['model']} on {summary['dataset']} ({summary['split']})")
    categories = category_rows(summary) if summary["categories"] else []
    tables = (summary_rows(summary), categories, threshold_rows(summary))
    return "\n\n".join([f"{title}\n{headline(summary)}", *(table(rows) for rows in tables if rows)])
