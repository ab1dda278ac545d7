"""Options that mean the same in every command."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from phrasebox.errors import PhraseboxError
from phrasebox.loading import default_model, load
from phrasebox.model import Model

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def group(parameter: str, build: Callable[..., object], *members: Decorator) -> Decorator:
    """Options that a command takes as one `parameter`: what `build` makes of them. It takes them by their names."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def with_group(**values: Any) -> Any:
            own = {key: values.pop(key) for key in inspect.signature(build).parameters if key in values}
            return command(**values, **{parameter: build(**own)})

        decorated: Callable[..., Any] = with_group
        for member in reversed(members):
            decorated = member(decorated)
        return decorated

    return decorate


@dataclass(frozen=True)
class Loader:
    """Which model to open, and how."""

    speed: str
    device: str
    threads: int | None = None
    model: str = field(default_factory=default_model)
    phrases: Path | None = None
    detector: str | None = None

    def load(self, other: str | Path | None = None) -> Model:
        """Its model, or an `other` one with the same settings."""
        return load(**asdict(replace(self, model=str(other or self.model))))


# Whether a path can be read is left to the reader, whose message names the cause.
PATH = click.Path(path_type=Path, readable=False)
name = partial(click.option, metavar="NAME")
file = partial(click.option, metavar="FILE", type=PATH)
folder = partial(click.option, metavar="FOLDER", type=PATH)
count = partial(click.option, metavar="N", type=click.IntRange(min=1))
flag = partial(click.option, is_flag=True)
share = partial(click.option, metavar="P", type=float)

model_option = partial(name, "--model", default=default_model, show_default="$PHRASEBOX_MODEL, or graph")
model = model_option(help="graph, graph-open, similarity, or a model's folder.")
detector = name("--detector", help="A detector of transformers, by hub name or folder, for the classes it knows.")
speed = name("--speed", default="balanced", help="accurate, balanced or fast: how closely it looks.")
device = name("--device", default="auto", help="auto, cpu, cuda or directml.")
threads = count("--threads", type=int, help="CPU threads.  [default: one for each core]")
ray = click.option(
    "--ray",
    metavar="[ADDRESS]",
    is_flag=False,
    flag_value="local",
    help="Run on a Ray cluster; without an address, on this machine.",
)
phrases = folder("--phrases", help="A phrase finder from `train phrases`.")
loader_of = partial(group, "loader", Loader)
loader = loader_of(model, detector, speed, device, threads)
loader_with_phrases = loader_of(model, detector, speed, device, threads, phrases)
threshold = share("--threshold", help="The least presence that gets a box.  [default: the model's]")
tile = flag("--tile", help="With classes: also look at tiles, for small things.")
masks = flag("--masks", help="Add a mask to each instance. The first use downloads 150 MB.")
overwrite_picture = flag("--overwrite", help="Replace a picture's file even if phrasebox did not write it.")
as_json = flag("--json", "as_json", help="Print JSON in place of a table.")

photos = folder("--photos", help="The photos, if they are not with the data set.")
exclude = click.option(
    "--exclude",
    metavar="PATTERN",
    multiple=True,
    help="Leave out photos and folders such as 'drafts' or '*.png'. Repeatable.",
)
every = click.option(
    "--every",
    metavar="SECONDS",
    type=float,
    help="Also take a frame of each video this often. Needs the video extra.",
)
photo_column = name("--photo-column", help="The column or key of the photo.")
caption_column = name("--caption-column", help="The column or key of the caption.")
max_photos = count("--max-photos", help="Use at most N photos of each data set.")
split = name("--split", help="The split of a data set.  [default: val, or the only one]")

model_out = folder("--out", required=True, help="Where the model goes. The same command resumes a run.")
train_split = name("--split", default="train", help="The split to train on.")
val_split = name("--val-split", help="The split that chooses the weights.  [default: val]")
seed = count("--seed", type=click.IntRange(0, 2**32), default=0, help="Fixes all that is random.")

aligned_preset = name("--preset", default="cpu", help="cpu; paper for the published settings; tiny for those, small.")


def check_output(path: Path, *inputs: Path | None) -> None:
    """Fail before the work, and never write over an input."""
    if path.is_dir():
        raise PhraseboxError(f"{path}: is a folder; give the name of a file to write")
    check_not_input(path, *inputs)
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not nearest.is_dir():
        raise PhraseboxError(f"{path}: cannot be written, because {nearest} is not a folder")


def check_not_input(path: Path, *inputs: Path | None) -> None:
    """`path` is a file or a folder that is to be replaced."""
    for other in inputs if path.exists() else ():
        if other and other.exists() and any(map(path.samefile, (other, *other.resolve().parents))):
            raise PhraseboxError(f"{path}: is an input of this command, and would be lost; choose another name")
