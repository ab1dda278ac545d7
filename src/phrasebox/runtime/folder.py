"""The model folder: versioned settings, weights, a graph without weights, and a model card."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors.numpy import save

from phrasebox.errors import PhraseboxError
from phrasebox.files import cache_folder, check_version, read_bytes, read_json, reading, write_bytes, write_json
from phrasebox.outputs import locked
from phrasebox.runtime.checksums import cached_bytes
from phrasebox.runtime.hub import KEY, REGIONS, WORDS, check_encoders, encoder_names
from phrasebox.runtime.memo import InStages
from phrasebox.runtime.session import RUNTIME_VERSION, Compute, Session, optimised

FORMAT_VERSION = 1
SETTINGS_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
GRAPH_FILE = "graph.onnx"
CARD_FILE = "README.md"
TOKENIZER_FILE, LABELS_FILE = "tokenizer.json", "labels.safetensors"  # Of an aligned model.
PROPOSALS_FOLDER = "proposals"
CLASSES_FOLDER = "classes"
HEADS_FOLDER = "judges"
PHRASES_FOLDER = "phrases"
MODEL_PARTS = (
    *(SETTINGS_FILE, WEIGHTS_FILE, GRAPH_FILE, CARD_FILE, TOKENIZER_FILE, LABELS_FILE),
    *(HEADS_FOLDER, PHRASES_FOLDER, PROPOSALS_FOLDER, CLASSES_FOLDER),
)
"""All that belongs to a trained model in its folder, but for what it was taught."""
_MAX_CACHED_BYTES = 10_000_000
Run = Callable[..., dict[str, np.ndarray]]


class Header(msgspec.Struct):
    kind: str
    name: str
    settings: dict[str, Any]
    sha256: dict[str, str]


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    kind: str
    name: str
    settings: Mapping[str, Any]
    digest: str
    """Of the weights and the graph."""

    @classmethod
    def open(cls, path: Path, *kinds: str) -> "ModelFolder":
        """Read the settings, and check that the folder is whole and holds a model of one of these kinds."""
        if not (path / SETTINGS_FILE).is_file():
            raise PhraseboxError(f"{path}: not a model folder: it has no {SETTINGS_FILE}")
        header = stored_header(path, read_json(path / SETTINGS_FILE), FORMAT_VERSION, kinds)
        with reading(path / SETTINGS_FILE):
            digests = {name: header.sha256[name] for name in (WEIGHTS_FILE, GRAPH_FILE)}
        for name, digest in digests.items():
            read_checked(path / name, digest)
        return cls(path, header.kind, header.name, header.settings, "".join(one[:16] for one in digests.values()))

    def runner(self, compute: Compute, *early_inputs: Collection[str]) -> Run:
        """A function from the network's inputs to its outputs, both by name.

        The steps that need only one set of `early_inputs`, such as the photo's, are not run again for the same arrays,
        which must never change.
        """
        with self.blamed("opened"):
            network = InStages(*[session.opened() for session in self._sessions(compute, early_inputs)])

        def run(**inputs: np.ndarray) -> dict[str, np.ndarray]:
            with self.blamed("run"):
                return network.run(**inputs)

        return run

    def _sessions(self, compute: Compute, early_inputs: Sequence[Collection[str]]) -> list[Session]:
        """A small network is cached ready to run, because importing onnx and optimising take over a second."""
        graphs = cache(partial(self._graphs, early_inputs))
        if compute.on_gpu or (self.path / WEIGHTS_FILE).stat().st_size > _MAX_CACHED_BYTES:
            return [Session(graph, compute) for graph in graphs()]
        cuts = hashlib.sha256(repr(list(map(sorted, early_inputs))).encode()).hexdigest()[:8]

        def session(stage: int) -> Session:
            path = cache_folder() / "prepared" / f"bound-{RUNTIME_VERSION}" / f"{self.digest}-{cuts}-{stage}.bin"
            return Session(cached_bytes(path, lambda: optimised(graphs()[stage])), compute, is_optimised=True)

        return [session(stage) for stage in range(len(early_inputs) + 1)]

    def _graphs(self, early_inputs: Sequence[Collection[str]]) -> list[bytes]:
        import onnx

        from phrasebox.runtime.graphs import bind, read_weights, split

        stages = [onnx.load_from_string(read_bytes(self.path / GRAPH_FILE))]
        bind(stages[0], read_weights(stages[0], self.path / WEIGHTS_FILE))
        for names in early_inputs:
            stages += split(stages.pop(), names)
        return [stage.SerializeToString() for stage in stages]

    @contextmanager
    def blamed(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # protobuf, safetensors and ONNX Runtime share no base class.
            raise PhraseboxError(f"{self.path}: the network cannot be {action}: {error}") from error


def stored_header(
    folder: Path, fields: Any, version: int, kinds: Sequence[str], roles: Sequence[str] = (REGIONS, WORDS)
) -> Header:
    """From a settings file's content. `roles` are those of the encoders of a folder that names none."""
    with reading(folder / SETTINGS_FILE):
        check_version(fields["format_version"], version)
        if fields["kind"] not in kinds:
            raise PhraseboxError(f"this is a {fields['kind']!r} model, and a {kinds[0]!r} model is needed here")
        check_encoders(fields, roles)
        return msgspec.convert(fields, Header)


def read_checked(path: Path, sha256: str) -> bytes:
    if hashlib.sha256(content := read_bytes(path)).hexdigest() != sha256:
        raise PhraseboxError(f"{path}: damaged, or from another model: its hash is not the recorded one")
    return content


@contextmanager
def locked_folder(path: Path) -> Iterator[None]:
    """Be the only writer of a model's folder. A folder that was made only to hold the lock is removed again."""
    nearest = next(one for one in (path.absolute(), *path.absolute().parents) if os.path.lexists(one))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise PhraseboxError(f"{path}: cannot be written, because {nearest} is not a folder that can be written to")
    is_new = not path.exists()
    try:
        with locked(path / SETTINGS_FILE):
            yield
    finally:
        if is_new:
            with suppress(OSError):
                path.rmdir()


def write_model_folder(
    path: Path,
    *,
    kind: str,
    name: str,
    settings: Mapping[str, Any],
    weights: Mapping[str, np.ndarray],
    graph: bytes,
    card: str,
    encoders: Collection[str] = (),
) -> None:
    """The settings go last, so a folder counts as a model only when all of it is there. `encoders` are roles."""
    contents = {WEIGHTS_FILE: save(dict(weights)), GRAPH_FILE: graph}
    for filename, content in (contents | {CARD_FILE: card.encode()}).items():
        write_bytes(path / filename, content)
    digests = {filename: hashlib.sha256(content).hexdigest() for filename, content in contents.items()}
    header = {"format_version": FORMAT_VERSION, "kind": kind, "name": name, KEY: encoder_names(encoders)}
    write_json(path / SETTINGS_FILE, header | {"settings": settings, "sha256": digests})
