"""The categories of thing that `detect` looks for, and the example boxes that may show them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from phrasebox.errors import PhraseboxError
from phrasebox.values.boxes import Box, as_box
from phrasebox.values.photo import Photo, PhotoSource, open_photo
from phrasebox.values.scene import Scene, layers_of

THRESHOLD = 0.25
"""The least score of an instance, by default. It is near the best F1 on COCO."""
MAX_CLASSES = 2000
MAX_NAME_CHARACTERS = 200
_SEPARATOR = ". "
MAX_EXAMPLES = 200
_SLACK = 0.02  # The share of a photo's side by which a box that was drawn by hand may stand out.


@dataclass(frozen=True)
class ObjectClass:
    name: str
    """A noun, or a description such as "worker without a helmet"."""
    id: int | None = None
    """Kept in results and exports. By default, the class's place in the list, from 0."""
    synonyms: Sequence[str] = ()
    """Other names. What they find is reported under `name`."""
    threshold: float | None = None
    """The least score of an instance, for this class alone."""
    examples: Sequence[tuple[PhotoSource | Scene, ArrayLike]] = field(default=(), hash=False, kw_only=True)
    """Pairs of a photo or scene and [left, top, right, bottom] in its pixels. The name then need not mean anything."""
    counter_examples: Sequence[tuple[PhotoSource | Scene, ArrayLike]] = field(default=(), hash=False, kw_only=True)
    """The same, of things that it is not."""


class ExampleBox(NamedTuple):
    source: Photo | Scene
    box_xyxy: Box
    """In pixels of the upright photo."""

    @property
    def photo(self) -> Photo:
        return layers_of(self.source).pixels() if isinstance(self.source, Scene) else self.source


def examples_of(category: ObjectClass) -> tuple[tuple[ExampleBox, ...], tuple[ExampleBox, ...]]:
    """Its examples and its counter-examples."""
    return (
        checked_examples(category.examples, f"examples of {category.name!r}"),
        checked_examples(category.counter_examples, f"counter-examples of {category.name!r}"),
    )


def identity_of(category: ObjectClass) -> dict[str, Any]:
    """All of a class that can change a result, for JSON. An example's photo counts by its content."""
    fields = {
        "name": category.name,
        "id": category.id,
        "synonyms": list(category.synonyms),
        "threshold": category.threshold,
    }
    shown = zip(("examples", "counter_examples"), examples_of(category), strict=True)
    return fields | {key: [[one.photo.digest, *one.box_xyxy] for one in boxes] for key, boxes in shown if boxes}


def checked_classes(classes: Iterable[str | ObjectClass]) -> tuple[ObjectClass, ...]:
    """The classes, each with an id."""
    if isinstance(classes, str | bytes) or not isinstance(classes, Iterable):
        raise PhraseboxError('classes are a list, such as ["ladder", "worker without a helmet"]')
    if isinstance(classes, Mapping):
        classes = _from_mapping(classes)
    checked = tuple(_checked(entry, place) for place, entry in enumerate(classes))
    if not 0 < len(checked) <= MAX_CLASSES:
        raise PhraseboxError(f"there are {len(checked):,} classes; give from 1 to {MAX_CLASSES:,}")
    for what, values in (
        ("name", [category.name.lower() for category in checked]),
        ("id", [category.id for category in checked]),
    ):
        seen: set[object] = set()
        for value in values:
            if value in seen:
                raise PhraseboxError(f"two classes have the {what} {value!r}")
            seen.add(value)
    return checked


def _from_mapping(classes: Mapping[Any, Any]) -> list[ObjectClass]:
    """Ids to names, or names to ids. Of two texts, either may be the label and either the words to look for."""
    if all(isinstance(key, Integral) for key in classes):
        return [ObjectClass(name, number) for number, name in classes.items()]
    if all(isinstance(value, Integral) for value in classes.values()):
        return [ObjectClass(name, number) for name, number in classes.items()]
    raise PhraseboxError(
        'a mapping of classes pairs ids and names, as in {0: "person"}; to report what some words find under another '
        'name, give ObjectClass("referee", synonyms=["striped shirt"])'
    )


def listed(names: Iterable[str]) -> tuple[str, list[tuple[int, int]]]:
    """A caption that lists the names, and their spans in it."""
    names, spans, start = list(names), [], 0
    for name in names:
        spans.append((start, start + len(name)))
        start += len(name) + len(_SEPARATOR)
    return _SEPARATOR.join(names), spans


def _checked(entry: object, place: int) -> ObjectClass:
    category = ObjectClass(entry) if isinstance(entry, str) else entry
    if not isinstance(category, ObjectClass):
        raise PhraseboxError(f"a class is a string or an ObjectClass, not {type(entry).__name__}")
    if isinstance(category.synonyms, str) or not isinstance(category.synonyms, Sequence):
        raise PhraseboxError(f"the synonyms of {category.name!r} must be a list of strings")
    for name in (category.name, *category.synonyms):
        if not isinstance(name, str) or not any(map(str.isalnum, name)) or len(name) > MAX_NAME_CHARACTERS:
            raise PhraseboxError(
                f"a class's name is a word or up to {MAX_NAME_CHARACTERS} characters, not {name!r:.60}"
            )
    if category.id is not None and not (isinstance(category.id, Integral) and 0 <= category.id < 2**31):
        raise PhraseboxError(f"the id of {category.name!r} must be a whole number from 0, not {category.id!r}")
    if category.threshold is not None and not (isinstance(category.threshold, Real) and 0 <= category.threshold <= 1):
        raise PhraseboxError(
            f"the threshold of {category.name!r} must be a number from 0 to 1, not {category.threshold!r}"
        )
    number, (examples, counter_examples) = place if category.id is None else int(category.id), examples_of(category)
    return replace(
        category, id=number, synonyms=tuple(category.synonyms), examples=examples, counter_examples=counter_examples
    )


def checked_examples(pairs: Any, what: str) -> tuple[ExampleBox, ...]:
    """With their photos opened. `what` names them in an error: "examples of 'cell'"."""
    if isinstance(pairs, str | bytes) or not isinstance(pairs, Iterable):
        raise PhraseboxError(f"the {what} are a list of (photo, box) pairs, not {type(pairs).__name__}")
    examples = []
    for number, pair in enumerate(pairs, start=1):
        if number > MAX_EXAMPLES:
            raise PhraseboxError(f"there are over {MAX_EXAMPLES} {what}; with so many, use `teach`")
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise PhraseboxError(f"the {what} are a list of (photo, box) pairs, and number {number} is no pair")
        try:
            source = pair[0] if isinstance(pair[0], Scene) else open_photo(pair[0])
            examples.append(ExampleBox(source, box_inside(pair[1], source.width, source.height)))
        except PhraseboxError as error:
            raise PhraseboxError(f"the {what}, number {number}: {error}") from None
    return tuple(examples)


def box_inside(values: Any, width: int, height: int) -> Box:
    """The part of a box that lies in the photo."""
    try:
        box_xyxy = np.array(as_box(values))
    except (TypeError, ValueError, OverflowError):
        raise PhraseboxError(f"a box is four numbers [left, top, right, bottom], not {values!r:.60}") from None
    named, size = f"the box [{', '.join(f'{side:g}' for side in box_xyxy)}]", np.array([width, height] * 2)
    if not (box_xyxy[2:] - box_xyxy[:2] >= 1).all():
        raise PhraseboxError(f"{named} has no area; a box is [left, top, right, bottom], in pixels")
    inside = box_xyxy.clip(0, size)
    if (np.abs(box_xyxy - inside) > _SLACK * size).any() or (inside[2:] - inside[:2] < 1).any():
        raise PhraseboxError(f"{named} lies outside its photo of {width}×{height} pixels")
    return as_box(inside)
