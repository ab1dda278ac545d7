"""`python -m phrasebox.training.default_model`."""

import logging
from pathlib import Path

import click

from phrasebox.errors import PhraseboxError, require_extra


@click.command()
@click.argument("samples", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("start")
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--share",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    help="For a trial: use this share of the photos and of the steps.",
)
def main(samples: Path, start: str, out: Path, share: float) -> None:
    """Train the shipped model into OUT. The same command resumes a run.

    SAMPLES holds flickr30k/, refcoco/, refcoco-more/, coco/ and coco-more/. START is the folder from
    `phrasebox train graph flickr30k refcoco/refcoco --from-scratch`.
    """
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        require_extra("train", "training")
        from phrasebox.training.default_model.train import train_default_model

        train_default_model(samples, start, out, share)
    except PhraseboxError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
