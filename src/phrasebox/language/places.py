"""Words of position, size and order: "on the far left", "third from the top", "the biggest"."""

from collections.abc import Sequence, Set

from phrasebox.language import lexicon
from phrasebox.language.words import COMMA, STOP
from phrasebox.values.query import Entity, Place

_SIDES = ("left", "right", "top", "bottom")
_DIRECTIONS = (*_SIDES, "middle", "big", "small")
# What may stand around the words that matter. After any other, as in "looks to the left", they pick out nothing.
_AROUND = lexicon.PLACE_FILLERS | {COMMA, *"on in at that which who is 's one counting starting going".split()}
_AROUND |= {*"furthest farthest closest nearest all way edge part this and number towards".split()}


def is_only_place(texts: Sequence[str]) -> bool:
    """True for "the far left" or "the top right corner", which say where something is and name nothing."""
    if list(texts) in (["top"], ["left", "hand"], ["right", "hand"], ["the", "left", "hand"], ["the", "right", "hand"]):
        return False
    return not lexicon.PLACING.isdisjoint(texts) and (lexicon.PLACING | lexicon.PLACE_FILLERS).issuperset(texts)


def hints_among(texts: Sequence[str]) -> frozenset[str]:
    return frozenset(lexicon.PLACES[text] for text in texts if text in lexicon.PLACES)


def read_place(texts: Sequence[str], entity: Entity, in_phrase: Set[int]) -> tuple[Place | None, frozenset[str]]:
    """The phrase's place and its hints, from its own words and the loose ones on either side."""
    before, after = loose_words(texts, entity.words, in_phrase)
    inside = list(texts[entity.words.start : entity.words.stop])
    # A tank top and a man's back are things, not places.
    if inside[-1] in ("top", "back") and len(inside) > 1 and not is_only_place(inside):
        inside.pop()
    # In "left of the man" the words belong to the relation, and in "not on the left" to a negation.
    if after[-1:] in (["of"], ["to"]) and entity.words.stop + len(after) in in_phrase:
        after = []
    after = after[: next((index for index, text in enumerate(after) if text in lexicon.NOT), len(after))]
    leading = _leading(before[::-1], lexicon.PLACES.keys())[::-1]
    hints = hints_among(leading + inside + after)
    if entity.count != 1 or entity.type == "bodyparts":  # "His left hand" is not the leftmost one.
        return None, hints
    if inside[0] in ("a", "an"):  # "A top hat" and "a second dog" say nothing of where.
        inside = []
    around = lexicon.PLACING | _AROUND
    # Before the phrase, words that end in a preposition lead to it from elsewhere: "to the left of".
    before = [] if before[-1:] and before[-1] in lexicon.PREPOSITIONS else _leading(before[::-1], around)[::-1]
    if entity.words.start - len(before) - 1 in in_phrase:  # They are the phrase before's.
        before = leading
    return place_of(before + inside + _without_adverb(_leading(after, around), after)), hints


def loose_words(texts: Sequence[str], words: range, in_phrase: Set[int]) -> tuple[list[str], list[str]]:
    """The words before and after a phrase, as far as the next phrase or the sentence's end."""
    start, stop = words.start, words.stop
    while start > 0 and start - 1 not in in_phrase and texts[start - 1] != STOP:
        start -= 1
    while stop < len(texts) and stop not in in_phrase and texts[stop] != STOP:
        stop += 1
    return list(texts[start : words.start]), list(texts[words.stop : stop])


def place_of(texts: Sequence[str]) -> Place | None:
    said = [text for text in texts if text != "the"]
    neighbours = list(zip(["", *said], said, [*said[1:], ""], strict=False))
    ranks = [
        lexicon.ORDINALS[text]
        for _, text, after in neighbours
        if text in lexicon.ORDINALS and after not in lexicon.NAMED_BY_ORDINAL
    ]
    ranks += [int(after) for _, text, after in neighbours if text == "number" and after.isascii() and after.isdigit()]
    directions: list[str] = []
    line = None
    for before, text, after in neighbours:
        direction = lexicon.PLACES.get(text)
        if direction in _SIDES and after in ("row", "column"):
            line = direction
        # "From left to right" starts on the left.
        elif direction in _DIRECTIONS and not (before == "to" and directions):
            directions.append(direction)
        elif direction in ("front", "back") and not set(said) & {"to", "from"}:
            return None  # Depth is a matter of degree, which is left to the grounder.
    if "number" in said and "from" not in said:
        return None
    if not directions and ("last" in said or ranks):
        directions = ["end" if "last" in said else "start"]
    if not directions:
        return Place((line,)) if line else None
    return Place(tuple(dict.fromkeys(directions))[:2], max(1, ranks[0]) if ranks else 1, line)


def _leading(texts: Sequence[str], allowed: Set[str]) -> list[str]:
    count = next((index for index, text in enumerate(texts) if text not in allowed and not text.isdigit()), len(texts))
    return list(texts[:count])


def _without_adverb(placing: list[str], after: Sequence[str]) -> list[str]:
    """In "a dog right behind a man", "right" is no side."""
    is_adverb = placing == ["right"] and len(after) > 1 and after[1] not in ("with", "wearing", "holding")
    return [] if is_adverb else placing
