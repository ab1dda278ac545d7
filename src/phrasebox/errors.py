"""The errors that are reported as one line, without a traceback."""

from collections.abc import Collection
from importlib.util import find_spec

_EXTRAS = {
    "train": ("torch", "transformers", "accelerate", "matplotlib"),
    "ray": ("ray", "pyarrow"),
    "serve": ("fastapi", "fastapi_offline", "python_multipart", "uvicorn"),
}


class PhraseboxError(Exception):
    """Something that the caller can mend: a bad photo, caption, option, data set or model folder."""


class SetupError(PhraseboxError):
    """The input is fine, but the machine is not ready: no network on first use, say, or a missing extra."""


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise PhraseboxError(f"unknown {what} {value!r}: choose from {', '.join(choices)}")


def require_extra(extra: str, job: str) -> None:
    if not all(map(find_spec, _EXTRAS[extra])):
        raise SetupError(f"{job} needs the {extra} extra: in phrasebox's folder, run pip install '.[{extra}]'")
