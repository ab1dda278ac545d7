"""The annotated photos that every stage learns from, with the speed at which each is encoded."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path

import numpy as np

from phrasebox.datasets.example import Dataset, Example
from phrasebox.datasets.formats import read_dataset
from phrasebox.encoders.owlvit import OwlVit
from phrasebox.encoders.regions import Regions
from phrasebox.encoders.siglip import ImageTower, SentenceTower
from phrasebox.encoders.store import SceneStore, StoredSource
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_json, read_json_lines, reading
from phrasebox.language.parser import parse_spans
from phrasebox.language.word_states import WordEncoder
from phrasebox.progress import progress
from phrasebox.runtime.session import Compute
from phrasebox.scoring.verification import Embeddings, Siglip
from phrasebox.training.default_model.coco_captions import CocoCaptions, boxed, marked
from phrasebox.training.default_model.pseudo_labels import BoxedPhoto, texts_of
from phrasebox.training.splits import hold_out, spread
from phrasebox.training.text_vectors import TextVectors
from phrasebox.values.photo import open_photo
from phrasebox.values.query import Query
from phrasebox.values.scene import Layers

LEFT_OUT = (
    *("traffic light", "suitcase", "wine glass", "remote", "potted plant", "hot dog"),
    *("teddy bear", "carrot", "fork", "fire hydrant", "keyboard", "toothbrush"),
)
"""No stage learns these classes, or a caption that names one, so they measure the open vocabulary."""
NAMES_LEFT_OUT = re.compile(
    rf"\b({'|'.join(LEFT_OUT)}|luggage|hotdog|teddy|hydrant|stoplight|wineglass)", re.IGNORECASE
)
FLICKR, COCO = "flickr30k", "coco-more"
"""The folders that captions may come from."""
_FEWEST_PHOTOS = 12
_VAL_EVERY = 12


def with_article(name: str) -> str:
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def coco_id(photo: Path | None) -> str:
    """A name ends in the photo's COCO id, in RefCOCO too."""
    return photo.stem[-12:] if photo else ""


@dataclass(frozen=True)
class Annotated:
    examples: list[Example]
    source: StoredSource

    @property
    def path(self) -> Path:
        assert self.examples[0].photo is not None
        return self.examples[0].photo

    def regions(self) -> Regions:
        return self.source.encode(open_photo(self.path))

    def class_boxes(self) -> dict[str, np.ndarray]:
        """Of detection data: each class's (I, 4) boxes as fractions."""
        (example,) = self.examples
        return {
            example.caption[slice(*target.span)]: example.fractions(target.boxes_xyxy)
            for target in example.targets
            if target.boxes_xyxy
        }

    @cached_property
    def captions(self) -> list[tuple[Query, list[np.ndarray]]]:
        """Of captioned data: each caption, and each phrase's (I, 4) boxes as fractions."""
        captions = []
        for example in self.examples:
            if not NAMES_LEFT_OUT.search(example.caption):
                try:
                    query = parse_spans(example.caption, [target.span for target in example.targets])
                except PhraseboxError:
                    continue
                boxes = [example.fractions(np.reshape(target.boxes_xyxy, (-1, 4))) for target in example.targets]
                captions.append((query, boxes))
        return captions


class Samples:
    def __init__(self, folder: Path, compute: Compute, share: float = 1, captions: str = FLICKR) -> None:
        """`captions` is FLICKR or COCO. With COCO, nothing of Flickr30k is read."""
        self.folder, self.compute, self.share, self.captions = folder, compute, share, captions
        self.store, self.siglip = SceneStore(), Siglip(ImageTower(compute), SentenceTower(compute))
        self.balanced, self.fast = (StoredSource(OwlVit(speed, compute), self.store) for speed in ("balanced", "fast"))
        self.words, self.embed = WordEncoder(compute), TextVectors(self.balanced)

    def scaled(self, count: int) -> int:
        """A number of photos or steps, cut to this run's share."""
        return math.ceil(self.share * count)

    def photos(
        self, name: str, split: str | None, *, images: str | None = None, mostly_fast: bool = False
    ) -> list[Annotated]:
        """`mostly_fast` encodes two photos in three at `--speed fast`, which takes a fifth of the time."""
        dataset = read_dataset(self.folder / name, split, self.folder / images if images else None)
        photos = sorted(dataset.by_photo(), key=lambda examples: str(examples[0].photo))
        photos = [examples for examples in photos if coco_id(examples[0].photo) not in self._held_out]
        photos = spread(photos, max(self.scaled(len(photos)), _FEWEST_PHOTOS))
        annotated = [Annotated(examples, self.balanced) for examples in photos]
        return self._mostly_fast(annotated) if mostly_fast else annotated

    def _mostly_fast(self, photos: list[Annotated]) -> list[Annotated]:
        return [replace(photo, source=self.fast) if number % 3 else photo for number, photo in enumerate(photos)]

    @cached_property
    def _held_out(self) -> set[str]:
        """The photos of the true and false captions on which `match` is measured."""
        path = self.folder / "statements/pairs.jsonl"
        return {coco_id(Path(pair["image"])) for _, pair in read_json_lines(path)} if path.exists() else set()

    @property
    def captioned(self) -> list[Annotated]:
        """Two in three are encoded at `fast`."""
        return self._captioned[0]

    @property
    def captioned_val(self) -> list[Annotated]:
        return self._captioned[1]

    def referring(self, folder: str, split: str) -> list[Annotated]:
        """RefCOCO's and RefCOCO+'s expressions of each photo together."""
        by_photo: dict[Path, list[Example]] = {}
        for name in ("refcoco", "refcoco+"):
            for photo in self.photos(f"{folder}/{name}", split):
                by_photo.setdefault(photo.path, []).extend(photo.examples)
        return [Annotated(examples, self.balanced) for examples in by_photo.values()]

    def marked_captions(self) -> tuple[Dataset, Dataset]:
        """The phrase finder's train and val, which need no photos."""
        if self.captions == FLICKR:
            return read_dataset(self.folder / FLICKR, "train"), read_dataset(self.folder / FLICKR, "val")

        def dataset(split: str, photos: list[Annotated], others: list[str]) -> Dataset:
            captions = others + [caption for photo in photos for caption in self._coco.by_photo[photo.path.name]]
            examples = (marked(Example("", None, (1, 1), "", ()), query) for query in self._coco.queries(captions))
            return Dataset("COCO's captions, marked by rule", split, tuple(examples), self.folder / COCO)

        train, val = self._with_captions
        return dataset("train", train, self._coco.without_photos), dataset("val", val, [])

    @cached_property
    def boxed(self) -> list[Annotated]:
        """Photos with every COCO object boxed. The behaviour benchmark's crops come from other photos."""
        val = {photo.path for photo in self._with_captions[1]}
        return [photo for photo in self._coco_photos if photo.path not in val]

    @property
    def boxed_and_captioned(self) -> list[Annotated]:
        """Half of the boxed photos that COCO's captions cover."""
        return self._with_captions[0][::2]

    @cached_property
    def _captioned(self) -> tuple[list[Annotated], list[Annotated]]:
        if self.captions == FLICKR:
            return self.photos(FLICKR, "train", mostly_fast=True), self.photos(FLICKR, "val")
        train, val = map(self._pseudo_labelled, self._with_captions)
        return self._mostly_fast(train), val

    def _pseudo_labelled(self, photos: list[Annotated]) -> list[Annotated]:
        queries = [self._coco.queries(self._coco.by_photo[photo.path.name]) for photo in photos]
        self.embed([text for some in queries for query in some for one in query.entities for text in texts_of(one)])
        labelled = []
        for photo, some in progress(list(zip(photos, queries, strict=True)), "Labelling", unit="photo"):
            seen = BoxedPhoto(photo.regions(), photo.class_boxes(), self.embed)
            labelled.append(replace(photo, examples=[boxed(photo.examples[0], query, seen) for query in some]))
        return labelled

    @cached_property
    def _with_captions(self) -> tuple[list[Annotated], list[Annotated]]:
        """COCO's captioned photos for training and for val. Flickr30k has a val of its own, so with it none are."""
        photos = [
            replace(photo, source=self.balanced)
            for photo in self._coco_photos
            if photo.path.name in self._coco.by_photo
        ]
        most = 0 if self.captions == FLICKR else len(photos)
        return hold_out(photos, most=most, every=_VAL_EVERY, photo_of=attrgetter("path"))

    @cached_property
    def _coco_photos(self) -> list[Annotated]:
        return self.photos(COCO, "train", mostly_fast=True)

    @cached_property
    def _coco(self) -> CocoCaptions:
        return CocoCaptions(self.folder / COCO)

    def embeddings(self, path: Path) -> Embeddings:
        return Embeddings(self.siglip, Layers(open_photo(path), {}, self.store.layer))

    @cached_property
    def supercategories(self) -> dict[str, str]:
        """Of each COCO class, such as "animal" for "dog"."""
        path = self.folder / "coco/annotations/instances_val2017.json"
        content = read_json(path)
        with reading(path):
            return {category["name"]: category["supercategory"] for category in content["categories"]}
