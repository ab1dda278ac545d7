"""Refuse captions and spans that cannot be grounded, before any work is done on them."""

from phrasebox.errors import PhraseboxError
from phrasebox.language.english import is_latin
from phrasebox.language.words import split_words
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import checked_spans as checked_spans

MAX_CHARACTERS = 10_000
MAX_PHRASES = 500
MAX_RELATIONS = 5000
MAX_SPANNED = 3 * MAX_CHARACTERS  # Spans may overlap.


def check_caption(caption: object) -> None:
    if not isinstance(caption, str):
        raise PhraseboxError(f"a caption is a string, not {type(caption).__name__}")
    if len(caption) > MAX_CHARACTERS:
        raise PhraseboxError(f"the caption has {len(caption):,} characters; the limit is {MAX_CHARACTERS:,}")
    if not caption.strip():
        raise PhraseboxError("the caption is empty")
    try:
        caption.encode()
    except UnicodeEncodeError as error:
        raise PhraseboxError(f"the caption is not valid Unicode at character {error.start}") from None


def check_class(category: ObjectClass) -> None:
    for name in (category.name, *category.synonyms):
        check_caption(name)
        if not any(is_latin(word.text) for word in split_words(name) if word.text[0].isalnum()):
            raise PhraseboxError(
                f"the class {name!r} does not look like English, the only language that phrasebox reads"
            )


def check_count(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise PhraseboxError(f"the caption has {count:,} {what}; the limit is {limit:,}")
