"""`python -m phrasebox.training.default_model`."""

import logging
from pathlib import Path

import click

from phrasebox.errors import PhraseboxError, require_extra


@click.command()
@click.argument("samples", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--captions",
    type=click.Choice(["flickr30k", "coco-more"]),
    required=True,
    help="The folder whose captions it learns from. Those of coco-more get pseudo-labels.",
)
@click.option("--start", metavar="MODEL", help="Go on from this graph model.  [default: random weights]")
@click.option(
    "--share",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    help="For a trial: use this share of the photos and of the steps.",
)
def main(samples: Path, out: Path, captions: str, start: str | None, share: float) -> None:
    """Train a model as the shipped ones are, into OUT. The same command resumes a run.

    SAMPLES holds refcoco/, refcoco-more/, coco/, coco-more/, and the folder that --captions names.
    """
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        require_extra("train", "training")
        from phrasebox.training.default_model.train import train_default_model

        train_default_model(samples, out, captions, start, share)
    except PhraseboxError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
