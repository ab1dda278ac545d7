"""`open_index`, and the search in it: a first stage over all photos, then a check of those that it ranks first."""

import heapq
import io
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path

import numpy as np
from PIL.Image import Image

from phrasebox.datasets.photos import folded, is_photo_or_video_name
from phrasebox.datasets.video_frames import file_of
from phrasebox.detectors.interface import Detector
from phrasebox.encoders import siglip
from phrasebox.errors import PhraseboxError
from phrasebox.language.checks import NotEnglish
from phrasebox.loading import DEFAULT_MODEL, load
from phrasebox.model import Model, check_options
from phrasebox.progress import counted, progress
from phrasebox.runtime.batches import batched
from phrasebox.runtime.session import Compute, Product
from phrasebox.search.blocks import PHOTOS_PER_BLOCK, Block, exact_block, has_faiss, open_shard
from phrasebox.search.files import is_outdated
from phrasebox.search.hits import Hit, Hits
from phrasebox.search.parsing import check_text, detail, read_search, text_to_embed
from phrasebox.search.runs import Run, Runs
from phrasebox.search.store import Store, checked_speed, open_store, photo_folder
from phrasebox.search.targets import ClassTarget, PhotoTarget, Target, TextTarget
from phrasebox.search.weights import Weights
from phrasebox.solving.claims import wanted_groups
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import DECIMALS
from phrasebox.values.photo import Photo, PhotoSource, open_photo
from phrasebox.values.probability import sigmoid
from phrasebox.values.query import Query
from phrasebox.values.scene import Scene, layers_of
from phrasebox.video.names import file_name_of, is_video_name

SearchQuery = PhotoSource | Scene | ObjectClass
"""A string is always words, so that a user's text never opens a file."""
DEFAULT_TOP = 20
_QUERY_SIDE = 1024
_CHECKED_PER_HIT = 5
_REPEATED_CHECK = 0.1  # Of a place on the shortlist, for a frame like the last. Or one long shot would fill it.
_ROUNDING = 1e-3  # A bound and a logit come from sums in different orders.


class Index:
    """Made by `phrasebox.open_index`. It is safe to share between threads, and holds no file open.

    Each search sees the index as it is at that moment, even while `phrasebox index` adds to it.
    """

    def __init__(
        self,
        folder: Path,
        model: Model,
        compute: Compute,
        *,
        immutable: bool = False,
        may_read: Callable[[Path], bool] = lambda _: True,
    ) -> None:
        """With `immutable`, no file is made beside it. A photo that fails `may_read` is never opened, nor a hit."""
        self._folder, self._model, self._compute = folder, model, compute
        self._open_store, self._may_read = partial(open_store, folder, immutable=immutable), may_read
        self._product = Product(compute)
        if not model.encoder.reads_text:
            raise PhraseboxError("this model's regions come from a ResNet, which reads no text, so it cannot search")
        self._shards: dict[tuple[int, int], Block] = {}
        self._opening = threading.Lock()

    def __repr__(self) -> str:
        return f"<phrasebox.Index {self._folder}>"

    def __len__(self) -> int:
        with self._open_store() as store:
            return store.count()

    def search(
        self,
        query: SearchQuery,
        *,
        top: int | None = DEFAULT_TOP,
        threshold: float | None = None,
        exhaustive: bool = False,
    ) -> Hits:
        """The photos that fit, best first. There are none where nothing fits. A run of like frames gives one hit.

        Args:
            query: A text in any of many languages, a class with example boxes, or the name of a taught class. Or a
                photo, to find those like it: a scene, or what `encode` takes, with a path as a `pathlib.Path`.
            top: The most hits to give. None gives every match, and is exhaustive.
            threshold: The least score of a hit. 0 gives the nearest photos, whether they fit or not.
            exhaustive: Check every photo that could be a hit, and not only the few hundred most promising.
        """
        check_search(query, top, threshold)
        target, note = self._target(query)
        least = target.threshold if threshold is None else threshold
        least_logit = -math.inf if least == 0 else math.log(least / (1 - least + 1e-9))
        with self._open_store() as store:
            checked_speed(store)
            if not store.count():
                return Hits(note="The index holds no photos yet.")
            hits, folder, outdated = [], photo_folder(store), list[str]()

            def is_current(photo_id: int) -> bool:
                known = store.file(name := store.name(photo_id))
                if not self._may_read(file_of(folder / name)):
                    return False
                if known and is_outdated(folder / name, (known.size, known.modified), known.digest):
                    outdated.append(file_name_of(name))
                    return False
                return True

            best = best_photos(target, self._blocks(store), store, top, least_logit, exhaustive, is_current)
            for logit, photo_id, start, end in best:
                name, score = store.name(photo_id), round(float(sigmoid(logit)), DECIMALS)
                grounding = target.grounding(store.entries([photo_id])[0], score, folder / name)
                file, digest = file_of(folder / name), known.digest if (known := store.file(name)) else None
                hits.append(Hit(name, file, score, grounding, digest, start_seconds=start, end_seconds=end))
        notes = [note if hits else "No photo fits. A lower threshold shows those that come nearest."]
        if outdated:
            kind = "file" if any(map(is_video_name, outdated)) else "photo"
            notes.append(
                f"Left out {counted(len(set(outdated)), kind)} replaced or turned since indexing, such as "
                f"{outdated[0]}; run `phrasebox index` again."
            )
        return Hits(hits, " ".join(filter(None, notes)) or None)

    def path_of(self, image: str) -> Path | None:
        """The file of the photo that has this name in the index, or None if none has. A frame's has its time."""
        with self._open_store() as store:
            known = store.file(image)
            return photo_folder(store) / image if known and known.digest else None

    def first_name(self) -> str | None:
        """Of any one of its photos."""
        with self._open_store() as store:
            return store.first_name()

    def _target(self, asked: SearchQuery) -> tuple[Target, str | None]:
        """With what the user should know of its hits."""
        if isinstance(asked, str):
            name = folded(asked.strip())
            asked = next((category for category in self._model.classes if folded(category.name) == name), asked)
        if isinstance(asked, ObjectClass):
            return ClassTarget(asked, self._model), None
        if not isinstance(asked, str):
            photo = layers_of(asked).pixels() if isinstance(asked, Scene) else open_photo(asked)
            return PhotoTarget(self._images.embed_image(photo.thumbnail(_QUERY_SIDE)), self._model), None
        try:
            query = read_search(asked, self._model)
            note = None if wanted_groups(query) else "The text asks for no thing, so the hits have no boxes."
        except NotEnglish:
            query = Query(asked)
            note = "The text is not English, so SigLIP 2 alone has ranked the photos, and the hits have no boxes."
        text = text_to_embed(query)
        embedding = self._sentences.encode([text])[0] if text else np.zeros(siglip.WIDTH, np.float32)
        weights = Weights.of(len(wanted_groups(query)), detail(query, self._model), has_text=bool(text))
        return TextTarget(query, embedding, weights, self._model), note

    @cached_property
    def _sentences(self) -> siglip.SentenceTower:
        return siglip.SentenceTower(self._compute)

    @cached_property
    def _images(self) -> siglip.ImageTower:
        return siglip.ImageTower(self._compute)

    def _blocks(self, store: Store) -> Iterator[Block]:
        built = self._open_shards(store) if has_faiss() else {}
        for number in store.shard_numbers():
            if number in built:
                yield built[number]
            else:
                for some in batched(store.ids(number), PHOTOS_PER_BLOCK):
                    yield exact_block(store, some, self._product)

    def _open_shards(self, store: Store) -> dict[int, Block]:
        """By their numbers. Each stays in memory until it is built anew."""
        with self._opening:
            keys = store.shard_checksums().items()
            self._shards = {key: self._shards.get(key) or open_shard(store.shard(key[0])) for key in keys}
            return {number: shard for (number, _), shard in self._shards.items()}


def check_search(query: object, top: object, threshold: object) -> None:
    """All that can be refused before anything is opened."""
    check_options(threshold)
    if top is not None and not (isinstance(top, Integral) and int(top) >= 1):
        raise PhraseboxError(f"top must be a whole number from 1, or None for every match, not {top!r}")
    if isinstance(query, str):
        check_text(query)
        if is_photo_or_video_name(query):
            raise PhraseboxError(
                f"{query!r:.80} is a file's name, not words; to find photos like it, give the photo itself, "
                "or in Python a pathlib.Path"
            )
    elif not isinstance(query, ObjectClass | Scene | Photo | os.PathLike | bytes | io.IOBase | Image | np.ndarray):
        raise PhraseboxError(f"a query is a photo, a string or an ObjectClass, not {type(query).__name__}")


def open_index(
    index: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | Model = DEFAULT_MODEL,
    device: str = "auto",
    threads: int | None = None,
    detector: str | os.PathLike[str] | Detector | None = None,
) -> Index:
    """Open what `phrasebox index` made. The first search on a machine downloads SigLIP 2.

    Args:
        index: The index's folder.
        model: What `load` takes, or a model that is loaded already. A taught model adds its classes.
        device: As in `load`.
        threads: As in `load`.
        detector: As in `load`. It boxes the things of a text's hits, and does not change which photos those are.
    """
    if not isinstance(index, str | os.PathLike):
        raise PhraseboxError(f"an index is the path of a folder, not {type(index).__name__}")
    compute = Compute.choose(device, threads)
    with open_store(Path(index)) as store:
        speed = checked_speed(store)
    if not isinstance(model, Model):
        model = load(model, speed=speed, device=device, threads=threads, detector=detector)
    elif detector is not None:
        raise PhraseboxError("a model that is loaded already has its detector: give that to `load`")
    return Index(Path(index).absolute(), model, compute)


def best_photos(
    target: Target,
    blocks: Iterable[Block],
    store: Store,
    top: int | None,
    least_logit: float,
    exhaustive: bool,
    is_current: Callable[[int], bool],
) -> list[Run]:
    """Best first. An exhaustive search checks every photo that its bound does not rule out.

    `is_current` is asked of a photo's id before that gets a place.
    """
    scored = [(block.ids, *target.first_stage(block)) for block in blocks]
    ids, priority, bound = map(np.concatenate, zip(*scored, strict=True))
    order = np.argsort(-priority, kind="stable")
    checks_left: float = len(ids) if exhaustive or top is None else max(target.shortlist, _CHECKED_PER_HIT * top)
    best: list[tuple[tuple[float, int], Run]] = []  # A heap, by rank.
    runs = Runs(store, target, least_logit)
    cutoff, order = least_logit, order[bound[order] + _ROUNDING >= least_logit]
    for place in progress(order, "Checking", unit="photo") if top is None else order:
        if bound[place] + _ROUNDING < cutoff or (photo_id := int(ids[place])) in runs.taken:
            continue
        (entry,) = store.entries([photo_id])
        if (logit := target.logit(entry, cutoff)) >= cutoff and is_current(photo_id):
            run = runs.around(photo_id, entry, logit)
            (heapq.heappushpop if len(best) == top else heapq.heappush)(best, (run.rank(), run))
            cutoff = best[0][1].logit if len(best) == top else cutoff
        checks_left -= _REPEATED_CHECK if runs.is_repeat(photo_id, entry) else 1
        if checks_left <= 0:
            break
    return [run for _, run in sorted(best, reverse=True)]
