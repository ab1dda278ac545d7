"""The errors that are reported as one line, without a traceback."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

_EXTRAS = {
    "train": ("torch", "transformers", "accelerate", "matplotlib"),
    "detectors": ("torch", "transformers", "scipy"),
    "heic": ("pillow_heif",),
    "mcp": ("mcp",),
    "ocr": ("rapidocr", "rapidfuzz"),
    "ray": ("ray", "pyarrow"),
    "serve": ("fastapi", "fastapi_offline", "httpx", "python_multipart", "uvicorn"),
    "video": ("av", "trackers"),
}


class PhraseboxError(Exception):
    """Something that the caller can mend: a bad photo, caption, option, data set or model folder."""


class SetupError(PhraseboxError):
    """The input is fine, but the machine is not ready: no network on first use, say, or a missing extra."""


@contextmanager
def on_item_fault(handle: Callable[[PhraseboxError], object] = lambda _: None) -> Iterator[None]:
    """In a job over many items, leave the block at a fault of this one, and pass it to `handle`."""
    try:
        yield
    except SetupError:
        raise  # Every other item would meet it too.
    except PhraseboxError as error:
        handle(error)


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise PhraseboxError(f"unknown {what} {value!r}: choose from {', '.join(choices)}")


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _EXTRAS[extra]))


def how_to_install(extra: str, job: str) -> str:
    return f"{job} needs the {extra} extra: in phrasebox's folder, run pip install '.[{extra}]'"


@contextmanager
def loading_opencv() -> Iterator[None]:
    """`trackers` installs OpenCV's desktop build, even over the headless one. A server may lack its libGL."""
    try:
        yield
    except ImportError as error:
        if error.name != "cv2":
            raise
        raise SetupError(
            f"OpenCV cannot be loaded ({error}): run pip install --force-reinstall --no-deps opencv-python-headless"
        ) from None


def require_extra(extra: str, job: str) -> None:
    if not has_extra(extra):
        raise SetupError(how_to_install(extra, job))
