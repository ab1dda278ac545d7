"""A text's constraints on its entities: negations, and the relations that boxes can show."""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace

from phrasebox.language import lexicon
from phrasebox.language.entities import describe, noun_type, one_of, with_prompt
from phrasebox.language.inflection import singular
from phrasebox.language.places import loose_words, place_of
from phrasebox.language.words import COMMA, STOP, ends_with, join_words
from phrasebox.values.query import Constraint, Entity, Link, Relation

_NEGATING_WORD = re.compile(r"(?:no|non|without)-(.+)|(.+?)-?less|(.+)-free|un-?(.+?)t?ed|un-?(.+?e)d")
_BARE = {"barefoot": "shoe", "barefooted": "shoe", "bareheaded": "hat", "bare-headed": "hat", "bare-chested": "shirt"}
_GENERAL_WORDS = {*lexicon.HYPONYMS, "object", "item", "thing"} - {"person"}
_APART = lexicon.AMOUNTS | lexicon.DEPICTIONS | {"shadow", "reflection", "silhouette", "painting", "statue", "model"}
_LINK_WORDS = 5  # The longest link that a negation reaches over: "sitting to the left of".


@dataclass(frozen=True)
class Negation:
    link: Link | None
    """None where boxes cannot tell, as in "not looking at the ball"."""
    words: range
    """Those that negate the phrase, and its own."""
    hides_thing: bool = True
    """The thing itself is not asked for. In "not on the sofa" it is: only the relation is negated."""


def link_of(predicate: Sequence[str], thing: Entity, subject: Entity | None = None) -> Link | None:
    """`predicate` holds the words that lead from the subject to the thing."""
    said = set(predicate)
    if said == {"of"} and subject and _may_be_a_part(subject, thing):
        return Link.PART
    if predicate and predicate[-1] in ("of", "to") and (sides := said & {"left", "right"}):
        return Link.LEFT if "left" in sides else Link.RIGHT
    if thing.is_worn or said & (lexicon.HAVING | lexicon.WITHOUT):
        return Link.HAS
    if said & (lexicon.ABOVE | lexicon.BELOW):
        return Link.ABOVE if said & lexicon.ABOVE else Link.BELOW
    return Link.TOUCHES if said & lexicon.TOUCHING else None


def _may_be_a_part(subject: Entity, whole: Entity) -> bool:
    """Not in "the owner of the dog", "the shadow of a tree" or "a pile of leaves"."""
    is_apart = noun_type(subject.noun) in ("people", "animals", "scene") or singular(subject.noun) in _APART
    return not is_apart and subject.type != "people" and whole.text.split()[0] in lexicon.DETERMINERS


def as_constraint(relation: Relation, entities: Sequence[Entity]) -> Constraint:
    """That a relation holds, without any word that negates it. Boxes bear out most verbs by touching."""
    said = [
        "with" if word in lexicon.WITHOUT else word for word in relation.predicate.split() if word not in lexicon.NOT
    ]
    thing = entities[relation.object]
    return Constraint(
        link_of(said, thing, entities[relation.subject]) or Link.TOUCHES, thing, wanted=True, predicate=" ".join(said)
    )


def find_negations(texts: Sequence[str], entities: Sequence[Entity]) -> dict[int, Negation]:
    """By the index of each phrase that is negated, or whose relation is."""
    negations: dict[int, Negation] = {}
    stop, previous, has_every = 0, None, False
    for index, entity in sorted(enumerate(entities), key=lambda pair: pair[1].words.start):
        start = max((at + 1 for at in range(stop, entity.words.start) if texts[at] == STOP), default=stop)
        if start > stop:
            previous, has_every = None, False
        gap = [text for text in texts[start : entity.words.start] if text not in ("a", "an", "the", "any")]
        words = range(min(start, entity.words.start), entity.words.stop)
        previous = _negation(gap, texts[entity.words.start], entity, words, has_every) or (
            replace(previous, words=words) if previous and _goes_on(gap, previous, entity) else None
        )
        if previous:
            negations[index] = previous
        stop, has_every = max(stop, entity.words.stop), has_every or entity.is_all
    return negations


def _negation(gap: list[str], first: str, entity: Entity, words: range, is_after_every: bool) -> Negation | None:
    last = gap[-1] if gap else ""
    if (
        singular(entity.noun) == "sign" and "no" in (first, last) and len(entity.words) > 1 + (first == "no")
    ):  # "A no parking sign" is a sign.
        return None
    if first in ("no", "without") and len(entity.words) > 1:
        return Negation(Link.HAS, words)
    if last in lexicon.WITHOUT or (last == "missing" and words.start > 0):
        return Negation(Link.HAS, words)
    is_but = last in ("but", "besides", "bar") and (is_after_every or gap[-2:-1] == ["all"])
    is_forbidden = (
        gap[:-1] in (["don't"], ["dont"], ["do", "not"]) and last not in lexicon.HAVING
    )  # "Don't box the cat."
    if last in lexicon.NOT or is_but or is_forbidden or ends_with(gap, lexicon.EXCEPT):
        return Negation(Link.IS, words)
    negations = [at for at, text in enumerate(gap) if text in lexicon.NOT]
    predicate = gap[negations[-1] + 1 :] if negations else []
    is_broken = not (lexicon.CONJUNCTIONS | lexicon.SUBORDINATORS | {"far", "only", "there"}).isdisjoint(predicate)
    if not predicate or len(predicate) > _LINK_WORDS or is_broken:
        return None
    link = link_of(predicate, entity)
    return Negation(link, words, hides_thing=link is Link.HAS or (link is not None and first != "the"))


def _goes_on(gap: list[str], negation: Negation, entity: Entity) -> bool:
    """In "a man without a hat and a dog" the dog is there; in "without a hat and gloves" the gloves are not."""
    if not gap or not set(gap) <= {COMMA, "or", "and"}:
        return False
    return "or" in gap or entity.type == "clothing" or (negation.link is Link.IS and "and" in gap)


def negated_constraint(subject: Entity, thing: Entity, link: Link) -> Constraint:
    if link is Link.IS and thing.text in lexicon.COLOURS | {"orange"}:  # "A car that is not red."
        return Constraint(link, _implied(thing, f"{thing.text} {one_of(subject)}"), wanted=False)
    if link is Link.IS and thing.is_worn and not subject.is_worn:
        link = Link.HAS  # "A man in a hat but not a scarf."
    if link is Link.IS and thing.noun in lexicon.STANDS_FOR_NOUN:  # "All dogs but the brown one."
        noun = singular(subject.noun)
        thing = with_prompt(replace(thing, text=thing.text.replace(thing.noun, noun), noun=noun))
    return Constraint(link, thing, wanted=False)


def implied_constraints(texts: Sequence[str], entity: Entity, in_phrase: Set[int]) -> tuple[Entity, list[Constraint]]:
    """Negations that name no phrase: "a helmetless rider", "a non-red car", "the cup that is not on the left".

    Also gives the phrase without the words that negate, which would only draw the detector to what is negated.
    """
    constraints, kept = [], []
    for text in entity.text.split():
        if garment := _missing_garment(text, entity):
            constraints.append(Constraint(Link.HAS, _implied(entity, garment), wanted=False))
        elif other := _excluded_category(text, entity):
            constraints.append(Constraint(Link.IS, _implied(entity, other), wanted=False))
        else:
            kept.append(text)
    if constraints:
        if entity.noun not in kept:  # "The unmasked", "no-helmet".
            kept, entity = [*kept, "person"], replace(entity, noun="person", type="people")
        entity = replace(entity, text=join_words(kept))
    _, after = loose_words(texts, entity.words, in_phrase)
    leads_on = entity.words.stop + len(after) in in_phrase
    constraints += [Constraint(Link.IS, thing, wanted=False) for thing in _unlike(entity, after, leads_on)]
    return entity, constraints


def _missing_garment(text: str, entity: Entity) -> str | None:
    """A sleeveless shirt and a wireless mouse are kinds of thing. Only people lack what they might wear."""
    if entity.type != "people" and entity.noun != text and singular(entity.noun) not in ("head", "face"):
        return None
    match = _NEGATING_WORD.fullmatch(text)
    stem = _BARE.get(text) or (match and next(filter(None, match.groups())))
    stems = [stem, f"{stem}e", f"{stem}t"] if stem else []
    return next((noun for noun in stems if noun_type(noun) == "clothing" and noun not in lexicon.COLOURS), None)


def _excluded_category(text: str, entity: Entity) -> str | None:
    """A non-stick pan is a kind of pan, so only a colour or a known thing is excluded."""
    rest = text.removeprefix("non-")
    if rest in (text, entity.noun) or text == entity.noun:
        return None
    if rest in lexicon.COLOURS | {"orange"}:
        return f"{rest} {singular(entity.noun)}"
    return rest if noun_type(rest) == entity.type != "other" or singular(entity.noun) in _GENERAL_WORDS else None


def _unlike(entity: Entity, after: list[str], leads_on: bool) -> Iterator[Entity]:
    """What the loose words after a phrase say that it is not."""
    said = next((after[at + 1 :] for at, text in enumerate(after[:4]) if text in lexicon.NOT | {"except"}), [])
    for colour in said if set(said) <= lexicon.COLOURS | lexicon.NAMED_COLOURS | {"or", "nor"} else ():
        if colour not in ("or", "nor"):
            yield _implied(entity, f"{colour} {one_of(entity)}")
    if not leads_on and (place := place_of(said)):
        yield with_prompt(replace(_implied(entity, one_of(entity)), place=place))


def _implied(entity: Entity, text: str) -> Entity:
    return with_prompt(describe(entity.span, entity.words, text.split()))
