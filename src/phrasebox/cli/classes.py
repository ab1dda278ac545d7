"""How `detect` and `track` are told their classes: by name, by examples, in a file, or by a taught model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from phrasebox.cli import options
from phrasebox.cli.one_photo import photo_path
from phrasebox.errors import PhraseboxError
from phrasebox.loading import taught_classes
from phrasebox.values.classes import ObjectClass, checked_classes, examples_of
from phrasebox.values.photo import Photo
from phrasebox.video.names import file_name_of


@dataclass(frozen=True)
class AskedClasses:
    names: Sequence[str]
    class_file: Path | None
    examples: Sequence[str]
    counter_examples: Sequence[str]

    def read(self, photo: Photo, model: str) -> Sequence[ObjectClass]:
        """An example that names no photo is in `photo`. With nothing asked, they are those that `model` was taught."""
        if not (categories := self._given(photo) or taught_classes(model)):
            raise click.UsageError("Missing argument 'CLASS...'.")
        return categories

    def _given(self, photo: Photo) -> Sequence[ObjectClass]:
        if not (self.class_file or self.examples or self.counter_examples):
            return checked_classes(self.names) if self.names else ()
        from phrasebox.datasets.class_lists import parse_example, read_classes

        if self.class_file:
            if self.names or self.examples or self.counter_examples:
                raise PhraseboxError("--classes takes the place of CLASS and of --example; put those in the file")
            return read_classes(self.class_file, needs_english=False)
        if len(self.names) > 1 or not (self.names or self.examples):
            raise PhraseboxError("examples on the command line show one CLASS; for several, give a file with --classes")
        like, unlike = (
            [(photo_path(path) if path else photo, box) for path, box in map(parse_example, texts)]
            for texts in (self.examples, self.counter_examples)
        )
        name = self.names[0] if self.names else "example"
        return checked_classes([ObjectClass(name, examples=like, counter_examples=unlike)])


def class_options(default_photo: str) -> options.Decorator:
    return options.group(
        "asked",
        AskedClasses,
        click.argument("names", metavar="[CLASS]...", nargs=-1),
        options.file("--classes", "class_file", help="A file of classes, which may have examples."),
        click.option(
            "--example",
            "examples",
            metavar="[PHOTO:]BOX",
            multiple=True,
            help=f"A box, left,top,right,bottom, around one such thing, by default in {default_photo}. Repeatable.",
        ),
        click.option(
            "--counter-example", "counter_examples", metavar="[PHOTO:]BOX", multiple=True, help="One that is not."
        ),
    )


def example_files(categories: Sequence[ObjectClass]) -> list[str]:
    """The photos and videos that their examples are in."""
    names = (one.photo.name for category in categories for boxes in examples_of(category) for one in boxes)
    return list(map(file_name_of, names))
