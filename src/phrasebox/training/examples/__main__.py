"""`python -m phrasebox.training.examples`."""

import logging
from pathlib import Path

import click

from phrasebox.errors import PhraseboxError, require_extra


@click.command()
@click.argument("coco", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option("--share", type=click.FloatRange(0, 1, min_open=True), default=1.0, help="For a trial: use this share.")
def main(coco: Path, out: Path, share: float) -> None:
    """Train the example head into OUT. COCO is detection data with every object boxed."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        require_extra("train", "training")
        from phrasebox.training.examples.train import train_example_head

        train_example_head(coco, out, share)
    except PhraseboxError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
