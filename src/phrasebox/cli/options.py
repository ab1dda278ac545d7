"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

from phrasebox.errors import PhraseboxError

ModelName = Annotated[str, typer.Option("--model", metavar="NAME", help="graph, similarity, or a model's folder.")]
Speed = Annotated[str, typer.Option(metavar="NAME", help="accurate, balanced or fast: how closely it looks.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda or directml.")]
Threads = Annotated[int | None, typer.Option(metavar="N", help="CPU threads.  [default: one for each core]")]
Phrases = Annotated[Path | None, typer.Option(metavar="FOLDER", help="A phrase finder from `train phrases`.")]
Photos = Annotated[Path | None, typer.Option(metavar="FOLDER", help="The photos, if they are not with the data set.")]
Threshold = Annotated[
    float | None, typer.Option(metavar="P", help="The least presence that gets a box.  [default: the model's]")
]
Tile = Annotated[bool, typer.Option("--tile", help="With classes: also look at tiles, for small things.")]
PhotoColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The column or key of the photo.")]
CaptionColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The column or key of the caption.")]
MaxPhotos = Annotated[int | None, typer.Option(metavar="N", min=1, help="Use at most N photos of each data set.")]
Val = Annotated[Path | None, typer.Option(metavar="DATASET", help="Take val from this data set.")]
ValSplit = Annotated[
    str | None, typer.Option(metavar="NAME", help="The split that chooses the weights.  [default: val]")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of a table.")]


def check_output(path: Path | None, *inputs: Path | None) -> None:
    """Fail before the work, and never write over an input."""
    if path is None:
        return
    if path.is_dir():
        raise PhraseboxError(f"{path}: is a folder; give the name of a file to write")
    if path.exists() and any(other and other.exists() and path.samefile(other) for other in inputs):
        raise PhraseboxError(f"{path}: is an input of this command, and would be lost; choose another name")
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not nearest.is_dir():
        raise PhraseboxError(f"{path}: cannot be written, because {nearest} is not a folder")
