"""`phrasebox ground`, `phrasebox detect` and `phrasebox download`."""

import json
from collections.abc import Sequence

import click

from phrasebox.cli import one_photo, options
from phrasebox.cli.classes import AskedClasses, class_options, example_files
from phrasebox.cli.one_photo import BOX_HEADING, Images, box_cell, photo_path
from phrasebox.cli.terminal import printable, table
from phrasebox.encoders.siglip import ImageTower, SentenceTower
from phrasebox.files import cache_folder
from phrasebox.language.checks import check_caption
from phrasebox.language.lexicon import ARTICLES
from phrasebox.model import Model, check_options
from phrasebox.progress import log
from phrasebox.runtime.session import Compute
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import Grounding
from phrasebox.values.photo import open_photo
from phrasebox.values.query import Relation, fails


@click.command()
@click.argument("photo")
@click.argument("captions", metavar="CAPTION...", nargs=-1, required=True)
@one_photo.images
@options.as_json
@options.threshold
@options.count("--top-k", type=int, help="Add N ranked candidates to the JSON.")
@options.loader_with_phrases
def ground(
    photo: str,
    captions: tuple[str, ...],
    images: Images,
    as_json: bool,
    threshold: float | None,
    top_k: int | None,
    loader: options.Loader,
) -> None:
    """Find each thing that the captions mention in a photo.

    PHOTO is a path, or example:coffee, example:astronaut or example:cat. Each CAPTION is English text, in quotes.
    """
    # All that can be checked at once is checked before the model loads.
    path = photo_path(photo)
    opened = open_photo(path)
    check_options(threshold, top_k)
    for caption in captions:
        check_caption(caption)
    if len(captions) > 1 and any(caption.lower() in ARTICLES for caption in captions):
        log.warning("Each word was taken for a caption of its own. Put a sentence in quotes.")
    images.check(len(captions), path)

    model = loader.load()
    scene = model.encode(opened)
    results = [model.ground(scene, caption, threshold=threshold, top_k=top_k, **images.needs) for caption in captions]
    if as_json:
        print("\n".join(json.dumps(result.to_dict()) for result in results))
    else:
        print("\n\n".join(map(_describe, results)))
    images.write(results, opened)


@click.command()
@options.loader_of(options.model, options.detector, options.speed, options.device)
@options.flag("--masks", help="Also the model that makes masks.")
@options.flag("--search", help="Also the model that `index` and `search` need.")
@options.flag("--teach", help="Also the model that examples and `teach` need.")
def download(loader: options.Loader, masks: bool, search: bool, teach: bool) -> None:
    """Prepare a model ahead of time, so that it runs offline."""
    loaded, photo = loader.load(), open_photo(photo_path("example:cat"))
    scene = loaded.encode(photo)
    loaded.ground(scene, "a sleeping cat", threshold=0, masks=masks)
    if loaded.encoder.reads_text:
        examples = [(scene, (0, 0, photo.width, photo.height))] if teach or loaded.classes else []
        loaded.detect(scene, [ObjectClass("cat", examples=examples)])
    if search:
        ImageTower(Compute.choose(loader.device)).embed_image(photo.decode())
        SentenceTower(Compute.choose(loader.device)).encode(["a cat"])
    log.info(f"Ready. To use it on another machine, copy {cache_folder() / 'prepared'}")


def _describe(result: Grounding) -> str:
    if not result.phrases:
        return f"{printable(result.caption)}\nNo phrase that names a visible thing."
    rows = [("phrase", "type", "presence", "score", BOX_HEADING, "instances")]
    for index, phrase in enumerate(result.phrases):
        name = phrase.text + (" *" if index == result.main and len(result.phrases) > 1 else "")
        found = ("", "excluded" if phrase.excluded else "absent", "")
        if phrase.box:
            found = (f"{phrase.score:.2f}", box_cell(phrase.box), str(len(phrase.instances)))
        rows.append((name, phrase.type, "" if phrase.excluded else f"{phrase.presence:.2f}", *found))
    relations = [_describe_relation(link, result) for link in result.relations]
    match = [] if result.match is None else [f"match {result.match:.2f}"]
    return "\n".join([printable(result.caption), table(rows), *relations, *unchecked_lines(result), *match])


def unchecked_lines(result: Grounding) -> list[str]:
    words = dict.fromkeys(word for phrase in result.phrases for word in phrase.unchecked)
    return [printable(f"not checked: {', '.join(words)}")] if words else []


def _describe_relation(link: Relation, result: Grounding) -> str:
    text = printable(f"{result.phrases[link.subject].text} -{link.predicate}-> {result.phrases[link.object].text}")
    return text if link.score is None else f"{text}  {link.score:.2f}{', does not hold' if fails(link) else ''}"


@click.command()
@click.argument("photo")
@class_options("the same photo")
@one_photo.images
@options.as_json
@options.flag("--explain", help="Also say how each class is read.")
@options.share("--threshold", help="The least score of an instance.  [default: 0.25, or as taught]")
@options.tile
@options.loader
def detect(
    photo: str,
    asked: AskedClasses,
    images: Images,
    as_json: bool,
    explain: bool,
    threshold: float | None,
    tile: bool,
    loader: options.Loader,
) -> None:
    """Find every instance of each class in a photo.

    PHOTO is a path, or example:coffee, example:astronaut or example:cat. Each CLASS is a noun, or a description in
    quotes, such as "worker without a helmet". A taught model needs none, and nor does --example.
    """
    # All that can be checked at once is checked before the model loads.
    path = photo_path(photo)
    opened = open_photo(path)
    check_options(threshold)
    categories = asked.read(opened, loader.model)
    images.check(1, path, *example_files(categories))

    model = loader.load()
    if explain:
        log_readings(model, categories)
    result = model.detect(opened, categories, threshold=threshold, tile=tile, **images.needs)
    print(json.dumps(result.to_dict()) if as_json else _instance_table(result))
    images.write([result], opened)


def log_readings(model: Model, classes: Sequence[ObjectClass]) -> None:
    for category, reading in zip(classes, model.explain(classes), strict=True):
        log.info(printable(f"{category.name} is read as: {reading}"))


def _instance_table(result: Grounding) -> str:
    rows = [("class", "score", BOX_HEADING)]
    for phrase in result.phrases:
        found = [(phrase.text, f"{instance.score:.2f}", box_cell(instance.box)) for instance in phrase.instances]
        rows += found or [(phrase.text, "", "absent")]
    return "\n".join([table(rows), *unchecked_lines(result)])
