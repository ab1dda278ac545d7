"""Refuse text that cannot be grounded: too long, empty, or in a language that the models answer with nonsense."""

import unicodedata
from collections.abc import Callable, Sequence
from itertools import groupby

from phrasebox.errors import PhraseboxError
from phrasebox.language import lexicon
from phrasebox.language.inflection import singular
from phrasebox.language.words import COMMA, STOP, split_words
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import checked_spans as checked_spans
from phrasebox.values.query import Word

MAX_CHARACTERS = 10_000
MAX_PHRASES = 500
MAX_RELATIONS = 5000
MAX_SPANNED = 3 * MAX_CHARACTERS  # Spans may overlap.
# How much likelier than English another language must be, as a log ratio.
_LEAD = 10
# Of the identifier's hundred languages and more, one fits a few rare words by chance, and which one changes with its
# version. So whole words count too: a common English one for English, and a foreign function word against it.
_LEAD_OF_WORD = 5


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


class NotEnglish(PhraseboxError):
    """Search tells it from other faults, since it can still rank photos by such a text."""


def check_english(words: Sequence[Word], is_known: Callable[[str], bool] | None = None) -> None:
    """A foreign name or quotation in English is fine, and so are typos."""
    texts = [word.text for word in words if any(character.isalpha() for character in word.text)]
    other_script = sum(not is_latin(text) for text in texts)
    # English borrows names of two words, such as "tikka masala", and lists of them.
    longest_run = max((len(list(run)) for is_mark, run in groupby(words, _is_mark) if not is_mark), default=0)
    is_foreign = longest_run > 1 and len(texts) > 2 and _is_foreign(texts, is_known if longest_run > 2 else None)
    if is_foreign or (other_script and 2 * other_script >= len(texts)):
        raise NotEnglish("the caption does not look like English, the only language that phrasebox reads")


def _is_mark(word: Word) -> bool:
    return word.text in (COMMA, STOP)


def is_latin(text: str) -> bool:
    return text.isascii() or any(unicodedata.name(character, "").startswith("LATIN") for character in text)


def _is_foreign(texts: Sequence[str], is_known: Callable[[str], bool] | None) -> bool:
    foreign = sum(text in lexicon.FOREIGN_FUNCTION_WORDS for text in texts)
    english = sum(text in lexicon.SURELY_ENGLISH for text in texts)
    if is_known is None:
        known = len(texts) - foreign
        is_doubtful = foreign > 2 * english and 4 * foreign >= len(texts)
    else:
        parts = [text.split("-") for text in texts if text not in lexicon.FOREIGN_FUNCTION_WORDS]
        known = sum(all(is_known(part) or is_known(singular(part)) for part in word) for word in parts)
        is_doubtful = 2 * known <= len(texts) and 4 * english <= len(texts)
    return is_doubtful and _lead_over_english(texts) + _LEAD_OF_WORD * (foreign - known) > _LEAD


def _lead_over_english(texts: Sequence[str]) -> float:
    # It takes most of a second to load, so it is asked only about text with few common English words.
    import py3langid

    # It counts runs of letters, and sees how the first word starts and the last ends only by a space.
    ranking = py3langid.rank(f" {' '.join(texts)} ")
    return ranking[0][1] - dict(ranking)["en"]
