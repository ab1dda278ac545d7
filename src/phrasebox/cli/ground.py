"""`phrasebox ground` and `phrasebox download`."""

import json
from pathlib import Path

import click

from phrasebox.cli import options
from phrasebox.cli.terminal import printable, table
from phrasebox.errors import PhraseboxError, check_choice
from phrasebox.files import ASSETS, atomic_file, cache_folder
from phrasebox.grounders.pipeline import check_options
from phrasebox.language.checks import check_caption
from phrasebox.language.lexicon import ARTICLES
from phrasebox.model import load
from phrasebox.progress import log
from phrasebox.values.grounding import Grounding
from phrasebox.values.photo import open_photo

_PICTURE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
_EXAMPLE = "example:"


@click.command()
@click.argument("photo")
@click.argument("captions", metavar="CAPTION...", nargs=-1, required=True)
@options.file("--draw", help="Write a picture. With several captions, they are numbered.")
@options.as_json
@options.threshold
@options.count("--top-k", type=int, help="Add N ranked candidates to the JSON.")
@options.model
@options.speed
@options.device
@options.threads
@options.phrases
def ground(
    photo: str,
    captions: tuple[str, ...],
    draw: Path | None,
    as_json: bool,
    threshold: float | None,
    top_k: int | None,
    model: str,
    speed: str,
    device: str,
    threads: int | None,
    phrases: Path | None,
) -> None:
    """Find each thing that the captions mention in a photo.

    PHOTO is a path, or example:coffee, example:astronaut or example:cat. Each CAPTION is English text, in quotes.
    """
    # All that can be checked at once is checked before the model loads.
    path = _photo_path(photo)
    opened = open_photo(path)
    check_options(threshold, top_k)
    for caption in captions:
        check_caption(caption)
    if len(captions) > 1 and any(caption.lower() in ARTICLES for caption in captions):
        log.warning("Each word was taken for a caption of its own. Put a sentence in quotes.")
    pictures = _picture_paths(draw, len(captions), Path(path)) if draw else []

    loaded = load(model, speed=speed, device=device, threads=threads, phrases=phrases)
    scene = loaded.encode(opened)
    results = [loaded.ground(scene, caption, threshold=threshold, top_k=top_k) for caption in captions]
    if as_json:
        print("\n".join(json.dumps(result.to_dict()) for result in results))
    else:
        print("\n\n".join(map(_describe, results)))
    for result, picture in zip(results, pictures, strict=False):
        with atomic_file(picture) as file:
            result.draw().save(file, _PICTURE_FORMATS[picture.suffix.lower()], quality=92)
        log.info(f"Wrote {picture}")


@click.command()
@options.model
@options.speed
@options.device
def download(model: str, speed: str, device: str) -> None:
    """Prepare a model ahead of time, so that it runs offline."""
    load(model, speed=speed, device=device).ground(_photo_path(f"{_EXAMPLE}cat"), "a cat")
    log.info(f"Ready. To use it on another machine, copy {cache_folder() / 'prepared'}")


def _photo_path(name: str) -> str:
    if not name.startswith(_EXAMPLE):
        return name
    examples = {path.stem: path for path in sorted((ASSETS / "examples").glob("*.jpg"))}
    check_choice("example", name.removeprefix(_EXAMPLE), examples)
    return str(examples[name.removeprefix(_EXAMPLE)])


def _picture_paths(draw: Path, count: int, photo: Path) -> list[Path]:
    if draw.suffix.lower() not in _PICTURE_FORMATS:
        raise PhraseboxError(f"{draw}: a picture's name ends in one of {', '.join(_PICTURE_FORMATS)}")
    paths = [draw] if count == 1 else [draw.with_stem(f"{draw.stem}-{number + 1}") for number in range(count)]
    for path in paths:
        options.check_output(path, photo)
    return paths


def _describe(result: Grounding) -> str:
    if not result.phrases:
        return f"{printable(result.caption)}\nNo phrase that names a visible thing."
    rows = [("phrase", "type", "presence", "score", "box (left top right bottom)", "instances")]
    for index, phrase in enumerate(result.phrases):
        name = phrase.text + (" *" if index == result.main and len(result.phrases) > 1 else "")
        found = ("", "absent", "")
        if phrase.box:
            found = (f"{phrase.score:.2f}", " ".join(f"{side:.0f}" for side in phrase.box), str(len(phrase.instances)))
        rows.append((name, phrase.type, f"{phrase.presence:.2f}", *found))
    relations = [
        printable(f"{result.phrases[link.subject].text} -{link.predicate}-> {result.phrases[link.object].text}")
        for link in result.relations
    ]
    return "\n".join([printable(result.caption), table(rows), *relations])
