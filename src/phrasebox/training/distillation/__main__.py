"""`python -m phrasebox.training.distillation`."""

import logging
from pathlib import Path

import click

from phrasebox.errors import PhraseboxError, check_choice, require_extra


@click.command()
@click.argument("tower")
@click.argument("samples", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option("--share", type=click.FloatRange(0.02, 1), default=1.0, help="For a trial: use this share of the steps.")
def main(tower: str, samples: Path, out: Path, share: float) -> None:
    """Make the student of TOWER in OUT. SAMPLES holds coco-more. To ship it, copy it into assets/graphs."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        require_extra("train", "training")
        from phrasebox.training.distillation.train import RECIPES, distil

        check_choice("tower", tower, RECIPES)
        distil(tower, samples, out, share)
    except PhraseboxError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
