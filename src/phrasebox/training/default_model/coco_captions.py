"""COCO's captions as grounding data. Their phrases are marked by rule, and their boxes are pseudo-labels."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from phrasebox.datasets.example import Example, Target
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_json, read_text, reading
from phrasebox.language.parser import parse_spans
from phrasebox.language.words import split_words
from phrasebox.training.default_model.pseudo_labels import BoxedPhoto
from phrasebox.training.phrase_finder.chunker import Chunker
from phrasebox.values.boxes import as_box
from phrasebox.values.query import Query


class CocoCaptions:
    """Those of a COCO folder's training photos, and any in `other-captions.txt`, which have no photos."""

    def __init__(self, folder: Path) -> None:
        content = read_json(path := folder / "annotations/captions_train2017.json")
        self.by_photo: dict[str, list[str]] = defaultdict(list)
        """By the photo's file name."""
        with reading(path):
            names = {image["id"]: image["file_name"] for image in content["images"]}
            for annotation in content["annotations"]:
                self.by_photo[names[annotation["image_id"]]].append(annotation["caption"].strip())
        others = folder / "annotations/other-captions.txt"
        self.without_photos = read_text(others).splitlines() if others.exists() else []

    @cached_property
    def _chunker(self) -> Chunker:
        captions = [*self.without_photos, *(caption for some in self.by_photo.values() for caption in some)]
        return Chunker([word.text for word in split_words(caption)] for caption in captions)

    def queries(self, captions: list[str]) -> list[Query]:
        """Of those that can be read."""
        queries = []
        for caption in captions:
            words = split_words(caption)
            phrases = self._chunker.phrases([word.text for word in words])
            with suppress(PhraseboxError):
                queries.append(parse_spans(caption, [(words[one[0]].start, words[one[-1]].end) for one in phrases]))
        return queries


def marked(like: Example, query: Query) -> Example:
    """The caption on the photo of `like`, with its phrases and no boxes."""
    targets = tuple(Target(entity.span, (entity.type,), ()) for entity in query.entities)
    return replace(like, caption=query.caption, targets=targets)


def boxed(like: Example, query: Query, photo: BoxedPhoto) -> Example:
    example = marked(like, query)
    targets = (
        replace(target, boxes_xyxy=tuple(map(as_box, boxes_xyxy * (like.frame * 2))))
        for target, boxes_xyxy in zip(example.targets, photo.boxes_of(query), strict=True)
    )
    return replace(example, targets=tuple(targets))
