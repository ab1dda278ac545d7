"""The errors that are reported as one line, without a traceback."""

from collections.abc import Collection


class PhraseboxError(Exception):
    """Something that the caller can mend: a bad photo, caption, option, data set or model folder."""


class SetupError(PhraseboxError):
    """The input is fine, but the machine is not ready: no network on first use, say, or a missing extra."""


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise PhraseboxError(f"unknown {what} {value!r}: choose from {', '.join(choices)}")
