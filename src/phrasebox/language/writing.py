"""The writing that a text says is in the photo: "the sign that says Broadway", 'the "Sign in" button', "number 7".

Its words are kept from the phrase finder, since "Hot Dogs" on a sign names no thing, and need not be English.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from phrasebox.language import lexicon
from phrasebox.language.entities import noun_type
from phrasebox.language.inflection import singular
from phrasebox.values.query import Entity, Span, Word

TEXT = "text"
"""The prompt of a phrase that names the writing itself, as "the word Exit" does."""


def _any_of(words: frozenset[str] | set[str]) -> str:
    return f"(?:{'|'.join(sorted(words))})"


_QUOTED = r"""(?:["“„«](?P<double>[^"“”«»]+)["”“»]|(?<!\w)['‘](?P<single>[^\W_](?:[^'‘’]|['’](?=\w))*)['’](?!\w))"""
_LINK = _any_of(lexicon.PREPOSITIONS | lexicon.SUBORDINATORS | {"and", "or", "is", "are"})
# Without quotes it runs to a mark, or to what goes on with the sentence: "on it", "next to a car".
_ENDS = (
    rf"\s*(?:$|[,;:!?\n]|\.(?!\w))|\s+(?:written|printed|painted)\b"
    rf"|(?-i:(?:\s+(?:{_LINK}|front|top|left|right))+\s+(?:{_any_of(lexicon.DETERMINERS)}|it|them)\b)"
)
_WRITTEN = rf"(?:{_QUOTED}|(?P<bare>[^\W_].*?)(?={_ENDS}))"
_NAMES = r"(?:words?|text|letters?|inscription)"
_VERBS = "says?|saying|reads?|reading|labell?ed|titled|marked(?! with)"
_RELATIVE = r"(?:(?:that|which)\s+(?:is\s+|are\s+)?)?"
_BORNE = r"(?:\s+(?:written|printed|painted))?(?:\s+on\s+(?:it|them)\b)?"
_WITH = r"(?:with|bearing|showing|wearing)\s+(?:the\s+|a\s+)?"
_NUMBER = r"(?:\bnumber(?:ed)?\s+|\bno\.\s*|#)(?P<bare>[a-z]{0,3}\d[\w-]*)\b(?!\s+from\b)"
_CONTROLS = "(?:button|tab|link|menu|checkbox|field|heading|label|sign)s?"
_OF_A_THING = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\b{_RELATIVE}(?P<verb>{_VERBS})(?::\s*|\s+){_WRITTEN}{_BORNE}",
        rf"\b{_WITH}{_NAMES}:?\s+{_WRITTEN}{_BORNE}",
        rf"\b{_WITH}{_QUOTED}{_BORNE}",
        rf"\b{_WITH}{_NUMBER}{_BORNE}",
    )
]
_BY_ITSELF = re.compile(rf"(?:^|\bthe\s+){_NAMES}:?\s+(?P<cut>{_WRITTEN})", re.IGNORECASE)
_IN_A_PHRASE = [
    re.compile(_NUMBER, re.IGNORECASE),
    re.compile(_QUOTED),
    re.compile(rf"(?<=\b[Tt]he )(?P<bare>[A-Z]\w*(?: (?!{_CONTROLS}\b)\w+){{0,3}}?)(?= {_CONTROLS}\b)"),
]


@dataclass(frozen=True)
class Writing:
    text: str
    span: Span
    """Of it, and of the words that only introduce it."""
    is_named: bool = False
    """The words before it name it, and no thing that bears it."""
    is_stated: bool = False
    """By quotes or by a word such as "says". A class's name needs that, since "Number 2 Pencil" is a kind of pencil."""


def find_writings(caption: str) -> list[Writing]:
    found: list[Writing] = []
    for writing in _possible_writings(caption):
        if writing.text.strip() and not any(_overlap(writing.span, other.span) for other in found):
            found.append(writing)
    return sorted(found, key=lambda writing: writing.span)


def _possible_writings(caption: str) -> Iterator[Writing]:
    """The surest readings come first."""
    for match in (match for pattern in _OF_A_THING for match in pattern.finditer(caption)):
        if (before := _word_before(caption, match.start())) and not _is_an_action(match, before):
            yield Writing(_written(match), match.span(), is_stated=True)
    for match in _BY_ITSELF.finditer(caption):
        if not match["bare"] or match["bare"].split()[0] not in lexicon.GRAMMAR:  # Not "the text on the sign".
            yield Writing(_written(match), match.span("cut"), is_named=True)
    for match in (match for pattern in _IN_A_PHRASE for match in pattern.finditer(caption)):
        before, after = _word_before(caption, match.start()), re.match(r"\s+(\w*)|", caption[match.end() :])
        neighbours = {before, ((after and after[1]) or "").lower()}
        if neighbours - lexicon.GRAMMAR - lexicon.EMPTY_WORDS - {""}:
            yield Writing(_written(match), match.span(), is_stated=match.re.pattern == _QUOTED)
        elif match.re is _IN_A_PHRASE[0] and match[0].lower().startswith("number "):  # "The number 7."
            yield Writing(_written(match), match.span("bare"), is_named=True)


def _is_an_action(match: re.Match[str], before: str) -> bool:
    """As in "a girl reading a book", "a sign that does not say stop" and "a road marked by cones"."""
    if before in lexicon.NOT:
        return True
    if not (verb := match.groupdict().get("verb")) or not match["bare"]:
        return False
    if verb.lower().startswith("say"):
        return noun_type(before) == "people"
    # Anyone may read, from anywhere in the sentence, so these verbs need writing that looks like it.
    is_by_a_person = any(
        noun_type(word) == "people" for word in re.findall(r"\w+", match.string[: match.start()].lower())
    )
    is_plain = match["bare"].split()[0].lower() in lexicon.GRAMMAR or before in lexicon.DETERMINERS
    return (is_by_a_person and match[0].lower().startswith("read")) or (is_plain and not match["bare"][0].isupper())


def _written(match: re.Match[str]) -> str:
    return next(text for name in ("double", "single", "bare") if (text := match.groupdict().get(name)))


def _word_before(caption: str, position: int) -> str:
    match = re.search(r"([\w']+)[\s,]*$", caption[max(0, position - 40) : position])
    return match[1].lower() if match else ""


def _overlap(first: Span, second: Span) -> bool:
    return first[0] < second[1] and second[0] < first[1]


def without_writings(words: Sequence[Word], writings: Sequence[Writing]) -> tuple[Word, ...]:
    return tuple(word for word in words if not any(_overlap((word.start, word.end), one.span) for one in writings))


def with_writings(entities: Sequence[Entity], writings: Sequence[Writing], words: Sequence[Word]) -> list[Entity]:
    """Each writing goes to the phrase that it lies in or beside, or else to the last one before it."""
    entities = list(entities)
    for writing in writings if entities else ():
        start, end = writing.span

        def distance(index: int, start: int = start, end: int = end) -> tuple[bool, bool, int]:
            first, last = entities[index].span
            between = sum(min(last, end) <= word.start < max(first, start) for word in words)
            return between > 0, first >= end, between

        index = min(range(len(entities)), key=distance)
        entity = entities[index]
        is_named = writing.is_named or singular(entity.noun) in ("word", "text", "letter", "number")
        entity = replace(entity, text=TEXT, noun=TEXT, count=1, type="other") if is_named else entity
        entities[index] = replace(entity, writing=f"{entity.writing} {writing.text}".strip())
    return entities


def spanning_writing(entity: Entity, writings: Sequence[Writing]) -> Entity:
    """The phrase of "the word Exit" is all of that."""
    start, end = entity.span
    ends = (one.span[1] for one in writings if one.is_named and one.text == entity.writing and one.span[1] > end)
    return replace(entity, span=(start, min(ends, default=end)))
