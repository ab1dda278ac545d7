"""A data set's class names need not mean anything: "-", 7, or "cup" beside "Cup"."""

import unicodedata
from collections.abc import Iterable
from dataclasses import replace

from phrasebox.datasets.example import Dataset
from phrasebox.files import checked_text
from phrasebox.progress import log
from phrasebox.values.classes import MAX_NAME_CHARACTERS, ObjectClass, checked_classes, listed


def class_name(value: object) -> str:
    """Stripped and in Unicode's NFC, so that names which look the same are the same class."""
    text = str(value) if type(value) is int else checked_text(value, "a class's name")
    return unicodedata.normalize("NFC", text.strip())


def with_stand_ins(classes: Iterable[ObjectClass]) -> tuple[ObjectClass, ...]:
    """The checked classes. A name that a model cannot take, or cannot tell from another, gets its id: "class 7"."""
    classes, named = list(classes), dict[str, ObjectClass]()
    written = {category.name.lower() for category in classes}
    for place, category in enumerate(classes):
        name, is_word = category.name, any(map(str.isalnum, category.name))
        if not is_word or len(name) > MAX_NAME_CHARACTERS or name.lower() in named:
            number = place if category.id is None else category.id
            name = f"{name[: MAX_NAME_CHARACTERS // 2] if is_word else 'class'} {number}"
            while name.lower() in named or name.lower() in written:
                name = f"{name} {number}"
        named[name.lower()] = replace(category, name=name)
    return checked_classes(named.values())


def warn_of_stand_ins(place: object, written: Iterable[ObjectClass], classes: Iterable[ObjectClass]) -> None:
    pairs = [(old.name, new.name) for old, new in zip(written, classes, strict=True) if old.name != new.name]
    if pairs:
        changes = ", ".join(f"{old!r:.40} is called {new!r}" for old, new in pairs)
        log.warning(f"{place}: a model needs a word of its own for each class, so {changes}")


def renamed(dataset: Dataset, classes: tuple[ObjectClass, ...]) -> Dataset:
    """The data set with other names for its classes, which keep their ids."""
    if classes == dataset.classes:
        return dataset
    names, examples = {category.id: category.name for category in classes}, []
    for example in dataset.examples:
        caption, spans = listed(names[target.class_id] for target in example.targets)
        targets = tuple(replace(target, span=span) for target, span in zip(example.targets, spans, strict=True))
        examples.append(replace(example, caption=caption, targets=targets))
    return replace(dataset, examples=tuple(examples), classes=classes)
