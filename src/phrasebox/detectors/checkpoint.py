"""A detector's checkpoint for transformers: a folder, or a name on the Hugging Face hub. Nothing here needs torch."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from phrasebox.errors import PhraseboxError, SetupError, require_extra
from phrasebox.runtime.checksums import sha256_of
from phrasebox.runtime.hub import failure_cause

# Neither code nor pickles, so that nothing that comes with a checkpoint can run.
_FILES = ("*.json", "*.txt", "*.safetensors")
CONFIG_FILE = "config.json"


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """Its name on the hub, or its folder's."""
    folder: Path

    @classmethod
    def find(cls, given: str | os.PathLike[str]) -> "Checkpoint":
        require_extra("detectors", "A detector of transformers")
        if os.path.isdir(given):  # noqa: PTH112 (it never raises)
            found = cls(Path(given).resolve().name, Path(given))
        else:
            found = cls(str(given), _download(str(given)))
        if not (found.folder / CONFIG_FILE).is_file():
            raise PhraseboxError(f"{given}: not a model of transformers: it has no {CONFIG_FILE}")
        if not any(found.folder.glob("*.safetensors")):
            raise PhraseboxError(
                f"{given}: has no .safetensors file. Other weights are pickles, which can run code; if you trust "
                "them, load the model in transformers and call save_pretrained"
            )
        return found

    def identity(self) -> str:
        """The name that results record, and a hash of its files."""
        files = sorted(file for pattern in _FILES for file in self.folder.glob(pattern))
        return f"{self.name}@{hashlib.sha256(''.join(map(sha256_of, files)).encode()).hexdigest()[:16]}"


def _download(name: str) -> Path:
    """The network is used only if no whole copy is at hand."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    unknown = f"unknown detector {name!r}: give a folder, or a name on the Hugging Face hub"
    try:
        cached = [try_to_load_from_cache(name, file) for file in (CONFIG_FILE, "model.safetensors")]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        # The weights come last, so that they are in the cache only when all else is.
        snapshot_download(name, allow_patterns=list(_FILES[:-1]))
        return Path(snapshot_download(name, allow_patterns=_FILES[-1]))
    except HFValidationError:
        raise PhraseboxError(f"{unknown} such as facebook/detr-resnet-50") from None
    except Exception as error:  # The client raises its own errors, its HTTP library's and the system's.
        raise SetupError(f"{unknown}. It cannot be downloaded ({failure_cause(error)})") from None
