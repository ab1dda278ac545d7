"""The state of a run in one safetensors file, and the model folder that a finished run leaves."""

import hashlib
import json
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from phrasebox.errors import PhraseboxError
from phrasebox.files import check_version, reading, write_bytes
from phrasebox.loading import GRAPH, SHIPPED, parts_folder
from phrasebox.outputs import check_ours, is_free
from phrasebox.progress import log
from phrasebox.runtime.folder import (
    HEADS_FOLDER,
    MODEL_PARTS,
    PHRASES_FOLDER,
    PROPOSALS_FOLDER,
    SETTINGS_FILE,
    WEIGHTS_FILE,
    ModelFolder,
    locked_folder,
    write_model_folder,
)
from phrasebox.scoring.few_shot.folder import KIND as TAUGHT_FOLDER

CHECKPOINT_FILE = "checkpoint.safetensors"
METRICS_FILE = "metrics.jsonl"
PHASES_FOLDER, PRETRAINED_FOLDER = "phases", "pretrained"
_WRITTEN = (*MODEL_PARTS, METRICS_FILE, TAUGHT_FOLDER, PHASES_FOLDER, PRETRAINED_FOLDER)
_SIGNS_OF_A_RUN = (
    CHECKPOINT_FILE,
    f"{PHASES_FOLDER}/*/{CHECKPOINT_FILE}",
    f"{HEADS_FOLDER}/*/{CHECKPOINT_FILE}",
    f"{HEADS_FOLDER}/*/{SETTINGS_FILE}",
    f"{PROPOSALS_FOLDER}/{CHECKPOINT_FILE}",
    f"{PROPOSALS_FOLDER}/{SETTINGS_FILE}",
)
_FORMAT_VERSION = 3
# These follow from how captions are read and photos are sampled, which has changed with each version.
_DERIVED = {"data", "items", "steps"}
_IMPLIED = {"appraised": False, "presence": True}  # Of the architecture of a version that did not name them.


class Checkpoint:
    def __init__(self, path: Path, run: Mapping[str, Any]) -> None:
        self._path = path
        self._run = json.loads(json.dumps(run))
        self.step = 0
        self.history: list[dict[str, Any]] = []
        self.best: dict[str, Tensor] = {}

    def record(self, network: nn.Module, figures: dict[str, float], losses: dict[str, float]) -> None:
        deciding = next(iter(figures))
        if all(figures[deciding] >= row["val"][deciding] for row in self.history):
            self.best = {name: tensor.detach().cpu().clone() for name, tensor in network.state_dict().items()}
        self.history.append({"step": self.step, "val": figures, "loss": losses})

    def save(self, network: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        moments = {
            f"{index}/{name}": tensor
            for index, state in optimiser.state_dict()["state"].items()
            for name, tensor in state.items()
        }
        parts = {"network": network.state_dict(), "best": self.best, "optimiser": moments}
        tensors = {f"{part}/{name}": value.cpu().contiguous() for part in parts for name, value in parts[part].items()}
        header = {"format_version": _FORMAT_VERSION, "run": self._run, "step": self.step, "history": self.history}
        write_bytes(self._path, save(tensors, {"phrasebox": json.dumps(header)}))

    def restore(self, network: nn.Module, optimiser: torch.optim.Optimizer) -> bool:
        """Load the stored state into both, and return whether there was any."""
        # A large checkpoint takes seconds to write, and a kill meanwhile leaves gigabytes behind.
        for partial in self._path.parent.glob(f".{self._path.name}.*.partial"):
            partial.unlink(missing_ok=True)
        if not self._path.exists():
            return False
        parts: dict[str, dict[str, Tensor]] = {"network": {}, "best": {}, "optimiser": {}}
        with reading(self._path):
            try:
                with safe_open(self._path, "pt") as file:
                    self._read_header(json.loads(file.metadata()["phrasebox"]))
                    for key in file.keys():  # noqa: SIM118 (it is no mapping)
                        part, name = key.split("/", 1)
                        parts[part][name] = file.get_tensor(key).clone()
            except SafetensorError as error:
                raise PhraseboxError(f"damaged ({error}); delete it to start again") from None
        network.load_state_dict(parts["network"])
        self.best = parts["best"]
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in parts["optimiser"].items():
            index, name = key.split("/")
            state.setdefault(int(index), {})[name] = tensor
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return True

    def _read_header(self, header: dict[str, Any]) -> None:
        check_version(header["format_version"], _FORMAT_VERSION)
        stored = header["run"]
        is_older = header["format_version"] < _FORMAT_VERSION
        if is_older and "appraised" in self._run.get("architecture", ()):
            implied = {key: value for key, value in _IMPLIED.items() if key in self._run["architecture"]}
            stored["architecture"] = implied | stored.get("architecture", {})
        if "growth" in stored.get("losses", ()):  # The released name.
            stored["losses"]["giou"] = stored["losses"].pop("growth")
        changed = [key for key in self._run | stored if self._run.get(key) != stored.get(key)]
        if changed and is_older and _DERIVED.issuperset(changed):
            log.warning(f"{self._path}: from an older phrasebox, so it cannot be checked that the data is the same")
        elif changed:
            raise PhraseboxError(
                f"from a run that differs in {', '.join(changed)}; repeat that run's command, or choose another --out"
            )
        self.step, self.history = header["step"], header["history"]


def stored_run(out: Path) -> dict[str, Any]:
    """The description of the run whose checkpoint is in `out`, if any. `Checkpoint.restore` reports a damaged one."""
    with suppress(Exception), safe_open(out / CHECKPOINT_FILE, "pt") as file:
        return dict(json.loads(file.metadata()["phrasebox"])["run"])
    return {}


def data_digest(parts: Iterable[object]) -> str:
    """For a run's description, so that a checkpoint is not resumed on data that has changed."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(ascii(part).encode())
    return digest.hexdigest()[:16]


@contextmanager
def on_first_process() -> Iterator[bool]:
    """Whether this process is the one that writes. Under `accelerate launch`, the others wait for it."""
    state = PartialState()
    state.wait_for_everyone()
    yield state.is_main_process
    state.wait_for_everyone()


def load_weights(network: nn.Module, folder: ModelFolder) -> None:
    try:
        network.load_state_dict(load_file(folder.path / WEIGHTS_FILE))
    except (RuntimeError, SafetensorError):
        raise PhraseboxError(
            f"{folder.path}: the weights do not fit the network that {SETTINGS_FILE} describes"
        ) from None


@contextmanager
def claimed(out: Path, signs: Iterable[str] = ()) -> Iterator[None]:
    """Be the only run in `out`, and never write over a model or someone's files. Others may lie beside a run's.

    `signs` are further files by which this kind of run knows that it has begun there.
    """
    if not PartialState().is_main_process:
        yield
        return
    with locked_folder(out):
        if (out / SETTINGS_FILE).exists():
            raise PhraseboxError(f"{out}: already holds a finished model; choose another --out")
        if not any(next(out.glob(pattern), None) for pattern in (*_SIGNS_OF_A_RUN, *signs)):
            for name in _WRITTEN:
                check_ours(out / name, lambda path: path.is_dir() and all(map(is_free, path.iterdir())))
        yield


def copy_parts(model: Path, out: Path, names: Iterable[str]) -> None:
    """Those of these folders that `model` has."""
    with on_first_process() as is_first:
        for name in names:
            if is_first and (model / name).is_dir():
                shutil.copytree(model / name, out / name, dirs_exist_ok=True)


def keep_default_parts(out: Path) -> None:
    """A new model is fitted beside the default one's heads and finder. Without copies, it would use `graph`'s."""
    if (model := parts_folder()) != SHIPPED / GRAPH:
        copy_parts(model, out, (HEADS_FOLDER, PHRASES_FOLDER))


def name_for_card(model: str) -> str:
    """A hub name, or a folder's name without its path, since a card is handed on."""
    return Path(model).resolve().name if Path(model).is_dir() else model


def round_to_stored(network: nn.Module) -> None:
    """Round the weights to the half precision that they are stored in, so that what is measured is what ships."""
    network.load_state_dict(_as_stored(network))


def _as_stored(network: nn.Module) -> dict[str, Tensor]:
    return {
        name: tensor.half() if tensor.is_floating_point() else tensor for name, tensor in network.state_dict().items()
    }


def finish(
    out: Path,
    network: nn.Module,
    *,
    kind: str,
    settings: Mapping[str, Any],
    encoders: Collection[str],
    graph: bytes,
    card: str,
) -> None:
    """Write the model, named after its folder, and drop the checkpoint. `encoders` are roles."""
    weights = {name: tensor.contiguous().numpy() for name, tensor in _as_stored(network).items()}
    name = out.resolve().name
    with on_first_process() as is_first:
        if is_first:
            write_model_folder(
                out, kind=kind, name=name, settings=settings, encoders=encoders, weights=weights, graph=graph, card=card
            )
            (out / CHECKPOINT_FILE).unlink(missing_ok=True)
