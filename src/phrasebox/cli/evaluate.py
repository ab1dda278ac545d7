"""`phrasebox evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from phrasebox.cli import options
from phrasebox.cli.terminal import printable, table
from phrasebox.errors import PhraseboxError
from phrasebox.files import write_lines
from phrasebox.grounders.loading import DEFAULT_MODEL
from phrasebox.model import load
from phrasebox.progress import log


@click.command()
@click.argument("dataset", type=options.PATH)
@options.measured_split
@options.file("--predictions", help="Score this JSONL file. No model or photo is needed.")
@options.flag("--end-to-end", help="Find the phrases in plain text, in place of the annotated spans.")
@options.name("--baseline", help="A model or predictions file to compare with, on the same photos.")
@options.file("--report", help="Write an HTML page with the errors.")
@options.file("--save-predictions", help="Write the model's predictions as JSONL.")
@options.tile
@options.as_json
@options.photos
@options.model
@options.speed
@options.device
@options.threads
@options.phrases
def evaluate(
    dataset: Path,
    split: str,
    predictions: Path | None,
    end_to_end: bool,
    baseline: str | None,
    report: Path | None,
    save_predictions: Path | None,
    tile: bool,
    as_json: bool,
    photos: Path | None,
    model: str,
    speed: str,
    device: str,
    threads: int | None,
    phrases: Path | None,
) -> None:
    """Measure a model, or anyone's predictions, on a data set.

    DATASET is a file or folder with boxes. Its format is recognised from its files.
    """
    from phrasebox.datasets.formats import read_dataset
    from phrasebox.evaluation import detection
    from phrasebox.evaluation.predictions import read_run, run_model
    from phrasebox.evaluation.report import write_report
    from phrasebox.evaluation.scoring import compare, outcomes_of, summarise
    from phrasebox.evaluation.table import category_rows, headline, summary_rows

    if predictions and (model != DEFAULT_MODEL or end_to_end or tile or save_predictions):
        raise PhraseboxError(
            "--predictions is scored as it is: leave out --model, --end-to-end, --tile and --save-predictions"
        )
    baseline_file = Path(baseline) if baseline and Path(baseline).is_file() else None
    for path in (report, save_predictions):
        options.check_output(path, dataset, predictions, baseline_file)
    examples = read_dataset(dataset, split, photos)
    if end_to_end if examples.classes else tile:
        raise PhraseboxError(f"{dataset}: --end-to-end goes with captions, and --tile with detection data")

    def run_of(name: str, file: Path | None) -> Any:
        if file:
            return (detection.read_detections if examples.classes else read_run)(file, examples)
        examples.by_photo()  # Missing photos are reported before a model is loaded for them.
        loaded = load(name, speed=speed, device=device, threads=threads, phrases=phrases)
        return (
            detection.detect_dataset(loaded, examples, tile)
            if examples.classes
            else run_model(loaded, examples, end_to_end)
        )

    baseline_run = run_of(baseline, baseline_file) if baseline else None
    run = run_of(model, predictions)
    if examples.classes:
        outcomes, summary = [], detection.summarise_detections(examples, run, baseline_run)
        records = (record.to_dict() for record in run.records)
    else:
        outcomes = outcomes_of(run)
        summary = summarise(examples, run, outcomes) | (
            {"baseline": compare(outcomes, baseline_run)} if baseline_run else {}
        )
        records = (prediction.record for prediction in run.predictions if prediction.record)

    if as_json:
        print(json.dumps(summary, default=asdict))
    else:
        print(printable(f"{run.name} on {examples.name} ({examples.split})"), headline(summary), sep="\n")
        print("", table(summary_rows(summary)), sep="\n")
        if summary["categories"]:
            print("", table(category_rows(summary)), sep="\n")
    if save_predictions:
        write_lines(save_predictions, (json.dumps(record) + "\n" for record in records))
        log.info(f"Wrote {save_predictions}")
    if report:
        write_report(report, summary, outcomes)
        log.info(f"Wrote {report}")
