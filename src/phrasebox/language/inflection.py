"""Singular and plural of nouns."""

from functools import lru_cache

from pluralizer import Pluralizer

from phrasebox.language import lexicon

_RULES = Pluralizer()
# What the library's rules get wrong among the nouns of Flickr30k's captions.
for _noun in "abdomen bowtie hoodie moustache mustache necktie selfie specimen tutu".split():
    _RULES.add_irregular_rule(_noun, f"{_noun}s")
for _noun in ("lens", "thermos"):
    _RULES.add_irregular_rule(_noun, f"{_noun}es")
for _noun in ("ramen", "christmas"):
    _RULES.add_uncountable_rule(_noun)


@lru_cache(maxsize=16384)
def singular(noun: str) -> str:
    """A pair such as "jeans" stays as it is, and so does any word that is no noun."""
    is_noun = len(noun) > 2 and noun not in lexicon.DETERMINERS | lexicon.SUBJECT_PRONOUNS | lexicon.OBJECT_PRONOUNS
    return _RULES.singular(noun) if is_noun and noun not in lexicon.PAIRED else noun


def plural(name: str) -> str:
    """Of a noun, or of the last word of a name such as "wine glass"."""
    start, _, noun = name.lower().rpartition(" ")
    return f"{start} {_RULES.plural(noun)}".strip()


def is_its_own_plural(noun: str) -> bool:
    """True for "sheep" and "jeans", whose form does not tell their number."""
    return singular(noun) == noun == plural(noun)
