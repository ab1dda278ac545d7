"""What a text demands of its things, and what it denies: lacks, exclusions, and relations that boxes can show."""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace

from phrasebox.language import lexicon
from phrasebox.language.inflection import singular
from phrasebox.language.mentions import describe, noun_type, one_of
from phrasebox.language.places import loose_words, place_of
from phrasebox.language.words import COMMA, STOP, ends_with, join_words
from phrasebox.values.query import Condition, Link, Mention

_LACKING_WORD = re.compile(r"(?:no|non|without)-(.+)|(.+?)-?less|(.+)-free|un-?(.+?)t?ed|un-?(.+?e)d")
_BARE = {"barefoot": "shoe", "barefooted": "shoe", "bareheaded": "hat", "bare-headed": "hat", "bare-chested": "shirt"}
_KINDS = {*lexicon.KINDS, "object", "item", "thing"} - {"person"}
_LINK_WORDS = 5  # The longest link that a negation reaches over: "sitting to the left of".


@dataclass(frozen=True)
class Denial:
    link: Link | None
    """None where boxes cannot tell, as in "not looking at the ball"."""
    words: range
    """Those that deny the phrase, and its own."""
    hides_thing: bool = True
    """The thing itself is not asked for. In "not on the sofa" it is: only the relation is denied."""


def link_of(predicate: Sequence[str], thing: Mention) -> Link | None:
    """`predicate` holds the words that lead from the subject to the thing."""
    said = set(predicate)
    if predicate and predicate[-1] in ("of", "to") and (sides := said & {"left", "right"}):
        return Link.LEFT if "left" in sides else Link.RIGHT
    if thing.is_worn or said & (lexicon.HAVING | lexicon.WITHOUT):
        return Link.HAS
    if said & (lexicon.ABOVE | lexicon.BELOW):
        return Link.ABOVE if said & lexicon.ABOVE else Link.BELOW
    return Link.TOUCHES if said & lexicon.TOUCHING else None


def find_denials(texts: Sequence[str], mentions: Sequence[Mention]) -> dict[int, Denial]:
    """By the index of each phrase that is denied, or whose relation is."""
    denials: dict[int, Denial] = {}
    stop, previous, has_every = 0, None, False
    for index, mention in sorted(enumerate(mentions), key=lambda pair: pair[1].words.start):
        start = max((at + 1 for at in range(stop, mention.words.start) if texts[at] == STOP), default=stop)
        if start > stop:
            previous, has_every = None, False
        gap = [text for text in texts[start : mention.words.start] if text not in ("a", "an", "the", "any")]
        words = range(min(start, mention.words.start), mention.words.stop)
        previous = _denial(gap, texts[mention.words.start], mention, words, has_every) or (
            replace(previous, words=words) if previous and _goes_on(gap, previous, mention) else None
        )
        if previous:
            denials[index] = previous
        stop, has_every = max(stop, mention.words.stop), has_every or mention.is_every
    return denials


def _denial(gap: list[str], first: str, mention: Mention, words: range, is_after_every: bool) -> Denial | None:
    last = gap[-1] if gap else ""
    if (
        singular(mention.noun) == "sign" and "no" in (first, last) and len(mention.words) > 1 + (first == "no")
    ):  # "A no parking sign" is a sign.
        return None
    if first in ("no", "without") and len(mention.words) > 1:
        return Denial(Link.HAS, words)
    if last in lexicon.WITHOUT or (last == "missing" and words.start > 0):
        return Denial(Link.HAS, words)
    is_but = last in ("but", "besides", "bar") and (is_after_every or gap[-2:-1] == ["all"])
    is_forbidden = (
        gap[:-1] in (["don't"], ["dont"], ["do", "not"]) and last not in lexicon.HAVING
    )  # "Don't box the cat."
    if last in lexicon.NOT or is_but or is_forbidden or ends_with(gap, lexicon.EXCEPT):
        return Denial(Link.IS, words)
    negations = [at for at, text in enumerate(gap) if text in lexicon.NOT]
    predicate = gap[negations[-1] + 1 :] if negations else []
    is_broken = not (lexicon.CONJUNCTIONS | lexicon.SUBORDINATORS | {"far", "only", "there"}).isdisjoint(predicate)
    if not predicate or len(predicate) > _LINK_WORDS or is_broken:
        return None
    link = link_of(predicate, mention)
    return Denial(link, words, hides_thing=link is Link.HAS or (link is not None and first != "the"))


def _goes_on(gap: list[str], denial: Denial, mention: Mention) -> bool:
    """In "a man without a hat and a dog" the dog is there; in "without a hat and gloves" the gloves are not."""
    if not gap or not set(gap) <= {COMMA, "or", "and"}:
        return False
    return "or" in gap or mention.type == "clothing" or (denial.link is Link.IS and "and" in gap)


def denied_condition(subject: int, mentions: Sequence[Mention], thing: Mention, link: Link) -> Condition:
    if link is Link.IS and thing.wording in lexicon.COLOURS | {"orange"}:  # "A car that is not red."
        return Condition(subject, link, _implied(thing, f"{thing.wording} {one_of(mentions[subject])}"), wanted=False)
    if link is Link.IS and thing.is_worn and not mentions[subject].is_worn:
        link = Link.HAS  # "A man in a hat but not a scarf."
    if link is Link.IS and thing.noun in lexicon.STANDS_FOR_NOUN:  # "All dogs but the brown one."
        noun = singular(mentions[subject].noun)
        thing = replace(thing, wording=thing.wording.replace(thing.noun, noun), noun=noun)
    return Condition(subject, link, thing, wanted=False)


def implied_conditions(
    texts: Sequence[str], index: int, mention: Mention, in_phrase: Set[int]
) -> tuple[Mention, list[Condition]]:
    """Denials that name no phrase: "a helmetless rider", "a non-red car", "the cup that is not on the left".

    Also gives the phrase without the words that deny, which would only draw the detector to what is denied.
    """
    conditions, kept = [], []
    for text in mention.wording.split():
        if lacked := _lacked(text, mention):
            conditions.append(Condition(index, Link.HAS, _implied(mention, lacked), wanted=False))
        elif other := _other_kind(text, mention):
            conditions.append(Condition(index, Link.IS, _implied(mention, other), wanted=False))
        else:
            kept.append(text)
    if conditions:
        if mention.noun not in kept:  # "The unmasked", "no-helmet".
            kept, mention = [*kept, "person"], replace(mention, noun="person", type="people")
        mention = replace(mention, wording=join_words(kept))
    _, after = loose_words(texts, mention.words, in_phrase)
    leads_on = mention.words.stop + len(after) in in_phrase
    conditions += [Condition(index, Link.IS, thing, wanted=False) for thing in _unlike(mention, after, leads_on)]
    return mention, conditions


def _lacked(text: str, mention: Mention) -> str | None:
    """A sleeveless shirt and a wireless mouse are kinds of thing. Only people lack what they might wear."""
    if mention.type != "people" and mention.noun != text and singular(mention.noun) not in ("head", "face"):
        return None
    match = _LACKING_WORD.fullmatch(text)
    stem = _BARE.get(text) or (match and next(filter(None, match.groups())))
    stems = [stem, f"{stem}e", f"{stem}t"] if stem else []
    return next((noun for noun in stems if noun_type(noun) == "clothing" and noun not in lexicon.COLOURS), None)


def _other_kind(text: str, mention: Mention) -> str | None:
    """A non-stick pan is a kind of pan, so only a colour or a known thing is excluded."""
    rest = text.removeprefix("non-")
    if rest in (text, mention.noun) or text == mention.noun:
        return None
    if rest in lexicon.COLOURS | {"orange"}:
        return f"{rest} {singular(mention.noun)}"
    return rest if noun_type(rest) == mention.type != "other" or singular(mention.noun) in _KINDS else None


def _unlike(mention: Mention, after: list[str], leads_on: bool) -> Iterator[Mention]:
    """What the loose words after a phrase say that it is not."""
    said = next((after[at + 1 :] for at, text in enumerate(after[:4]) if text in lexicon.NOT | {"except"}), [])
    for colour in said if set(said) <= lexicon.COLOURS | lexicon.NAMED_COLOURS | {"or", "nor"} else ():
        if colour not in ("or", "nor"):
            yield _implied(mention, f"{colour} {one_of(mention)}")
    if not leads_on and (place := place_of(said)):
        yield replace(_implied(mention, one_of(mention)), place=place)


def _implied(mention: Mention, wording: str) -> Mention:
    return describe(mention.span, mention.words, wording.split())
