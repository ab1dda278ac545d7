"""Refuse captions and spans that cannot be grounded, before any work is done on them."""

import unicodedata
from collections.abc import Sequence

from phrasebox.errors import PhraseboxError
from phrasebox.language import lexicon
from phrasebox.language.words import split_words
from phrasebox.values.classes import ObjectClass
from phrasebox.values.query import Word
from phrasebox.values.text import checked_spans as checked_spans
from phrasebox.values.text import checked_text as checked_text

MAX_CHARACTERS = 10_000
MAX_PHRASES = 500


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


def check_english(words: Sequence[Word]) -> None:
    """The models answer other languages with confident nonsense. A foreign name or quotation in English is fine."""
    texts = [word.text for word in words if any(character.isalpha() for character in word.text)]
    other_script = sum(not _is_latin(text) for text in texts)
    foreign = sum(text in lexicon.FOREIGN_FUNCTION_WORDS for text in texts)
    english = sum(text in lexicon.SURELY_ENGLISH for text in texts)
    if (other_script and 2 * other_script >= len(texts)) or (foreign > 2 * english and 4 * foreign >= len(texts) > 1):
        raise PhraseboxError("the caption does not look like English, the only language that phrasebox reads")


def check_class(kind: ObjectClass) -> None:
    for name in (kind.name, *kind.synonyms):
        check_caption(name)
        if all(not _is_latin(word.text) for word in split_words(name) if word.text[0].isalnum()):
            raise PhraseboxError(
                f"the class {name!r} does not look like English, the only language that phrasebox reads"
            )


def check_phrase_count(count: int) -> None:
    if count > MAX_PHRASES:
        raise PhraseboxError(f"the caption has {count:,} phrases; the limit is {MAX_PHRASES}")


def _is_latin(text: str) -> bool:
    return text.isascii() or any(unicodedata.name(character, "").startswith("LATIN") for character in text)
