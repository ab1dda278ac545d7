"""What a text says of its things that neither a detector nor geometry can check: states, materials and actions."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from phrasebox.language import lexicon
from phrasebox.language.attributes import attributes_in, is_participle
from phrasebox.language.entities import noun_type
from phrasebox.language.inflection import singular
from phrasebox.language.places import loose_words
from phrasebox.language.words import COMMA, join_words
from phrasebox.values.query import Description, Entity, Query

_NEGATING = lexicon.NOT | lexicon.WITHOUT | {"except", "excluding"}
_CHECKED = lexicon.GRAMMAR.union(
    *(lexicon.PREPOSITION_PARTS, lexicon.SUBORDINATORS, lexicon.SUBJECT_PRONOUNS, lexicon.OBJECT_PRONOUNS),
    *(lexicon.FINITE_VERBS, lexicon.NUMBERS, lexicon.SEVERAL, lexicon.COURTESIES, lexicon.COUNTING_VERBS),
    *(lexicon.COLOURS, lexicon.OPINIONS, lexicon.EMPTY_WORDS, *lexicon.EXCEPT, lexicon.HAVING, lexicon.TOUCHING),
) - {"eat", "eats", "eating", "use", "uses", "using", "pushing", "pulling"}
"""Words outside a phrase that say nothing to be seen, or that boxes bear out, as they do "holding"."""


def with_descriptions(query: Query) -> Query:
    """Of its entities, and of the things in their constraints, as in "all but the sleeping one"."""
    predicates = defaultdict(list)
    for index, description in _predicates(query):
        predicates[query.entities[index].span].append(description)
    for entity in (query.entities[index] for index in no_things(query)):
        predicates[entity.span].append(Description((entity.noun,), affirmed_text(query), entity.prompt))

    def described(entity: Entity) -> Entity:
        constraints = tuple(replace(one, thing=described(one.thing)) for one in entity.constraints)
        return replace(entity, constraints=constraints, descriptions=(*attributes_of(entity), *predicates[entity.span]))

    return replace(query, entities=tuple(map(described, query.entities)))


def with_nouns_described(query: Query) -> Query:
    """Each thing gets a description that only names it, so that its noun is checked too."""
    entities, skipped = list(query.entities), no_things(query)
    for index, entity in enumerate(entities):
        if not (index in skipped or entity.writing or entity.prompt in lexicon.ANYTHING):
            name = next((one.baseline for one in entity.descriptions if one.is_attribute), entity.prompt)
            entities[index] = replace(
                entity, descriptions=(*entity.descriptions, Description((), name, "", is_attribute=True))
            )
    return replace(query, entities=tuple(entities))


def with_attributes_only_picking(query: Query) -> Query:
    """For blurring: "the old man" must be hidden even where he does not look old."""
    entities = (
        replace(entity, descriptions=tuple(replace(one, is_attribute=False) for one in entity.descriptions))
        for entity in query.entities
    )
    return replace(query, entities=tuple(entities))


def no_things(query: Query) -> set[int]:
    """The indices of phrases such as "a mess" and "the race". Said alone, even these are taken for things."""
    found = {index for index, entity in enumerate(query.entities) if singular(entity.noun) in lexicon.NO_THINGS}
    return {index for index in found if not query.entities[index].negated and len(found) < len(query.entities)}


def attributes_of(entity: Entity) -> tuple[Description, ...]:
    """Of its prompt. There is one, or none."""
    words = entity.prompt.replace(COMMA, "").split()
    if not (positions := attributes_in(entity.prompt, entity.type)):
        return ()
    rest = [word for at, word in enumerate(words) if at not in positions and word not in ("and", "very")]
    return (Description(tuple(words[at] for at in positions), entity.prompt, " ".join(rest), is_attribute=True),)


def class_descriptions(entity: Entity) -> tuple[Description, ...]:
    """A class's name is not cut at a verb, so "person lying on the floor" has its action in its prompt."""
    words = entity.prompt.split()
    for at, word in enumerate(words[1:], start=1):
        is_action = is_participle(word) and noun_type(words[at - 1]) in ("people", "animals")
        if is_action and word not in _CHECKED and noun_type(words[-1]) != "clothing":  # Not "horse riding helmet".
            return (Description((word,), entity.prompt, " ".join(words[:at]), is_attribute=True),)
    predicates = (one for one in entity.descriptions if not one.is_attribute)
    return *attributes_of(entity), *predicates


def affirmed_text(query: Query, words: range | None = None) -> str:
    """Its words, or some, without what they negate: to an image-text model "no people" means people."""
    negated = _negated_words(query)
    kept = [query.words[at].text for at in words or range(len(query.words)) if at not in negated]
    return join_words(kept).strip(" ,.")


def _negated_words(query: Query) -> set[int]:
    """From each negating word, with the grammar that leads to it, to the end of the phrase that it reaches."""
    negated: set[int] = set()
    objects = {link.object for link in query.negated_relations}
    for gap, following in _gaps(query):
        texts = query.texts(gap)
        is_negated = following is not None and (query.entities[following].negated or following in objects)
        first = next((at for at, text in enumerate(texts) if text in _NEGATING), len(texts) if is_negated else None)
        if first is not None:
            while first and texts[first - 1] in lexicon.GRAMMAR | lexicon.WEARING:
                first -= 1
            negated.update(gap[first:], query.entities[following or 0].words if is_negated else ())
    return negated


def _gaps(query: Query) -> Iterator[tuple[range, int | None]]:
    """The loose words before each phrase, with its index, and those that end a sentence after one, with None."""
    texts, in_phrase = query.texts(range(len(query.words))), {at for one in query.entities for at in one.words}
    for index, entity in enumerate(query.entities):
        before, after = loose_words(texts, entity.words, in_phrase)
        yield range(entity.words.start - len(before), entity.words.start), index
        if (stop := entity.words.stop + len(after)) not in in_phrase:
            yield range(entity.words.stop, stop), None


def _predicates(query: Query) -> Iterator[tuple[int, Description]]:
    """Each after the index of its subject. All that is affirmed of one subject is one description, of its clause."""
    ending_at = {entity.words.stop: index for index, entity in enumerate(query.entities)}
    affirmed: dict[int, list[int]] = defaultdict(list)
    stops: dict[int, int] = {}
    for gap, following in _gaps(query):
        texts, previous = query.texts(gap), ending_at.get(gap.start)
        if previous is None and texts[-1:] != ("of",):  # A request, such as "find", but not "a drawing of".
            continue
        said = [at for at in gap if _is_unchecked(query.words[at].text)]
        turn = next((at for at in gap if query.words[at].text in _NEGATING), gap.stop)
        for subject in _subjects(query, gap, previous, following) if said else ():
            affirmed[subject] += [at for at in said if at < turn]
            stops[subject] = max(stops.get(subject, 0), gap.stop if following is None else max(said) + 1)
            if denied := tuple(query.words[at].text for at in said if at > turn):
                is_linked = any((link.subject, link.object) == (subject, following) for link in query.relations)
                stop = query.entities[following or 0].words.stop if is_linked else gap.stop
                prompt = query.entities[subject].prompt
                text = join_words([prompt, *query.texts(range(turn + 1, stop))])
                yield subject, Description(denied, text, prompt, wanted=False)
    for subject, said in affirmed.items():
        if said:
            entity = query.entities[subject]
            clause = range(min(entity.words.start, *said), max(_clause_stop(query, subject), stops[subject]))
            text = join_words(query.texts(clause)) if entity.negated else affirmed_text(query, clause)
            yield subject, Description(tuple(query.words[at].text for at in sorted(said)), text, entity.prompt)


def _is_unchecked(text: str) -> bool:
    return text[0].isalpha() and text not in _CHECKED and singular(text) not in lexicon.PICTURE


def _subjects(query: Query, gap: range, previous: int | None, following: int | None) -> list[int]:
    """Of the verb between two phrases, or else the subject of the clause that the words end."""
    if previous is None:
        return [following or 0]
    texts = query.texts(gap)
    links = [link for link in query.relations if link.object == following]
    if subjects := [link.subject for link in links if any(map(_is_unchecked, link.predicate.split()))]:
        return subjects
    subject, governors = previous, {link.object: link.subject for link in query.relations}
    while subject in governors and texts[0] not in lexicon.RELATIVE_PRONOUNS and not query.entities[subject].negated:
        subject = governors.pop(subject)
    return [subject]


def _clause_stop(query: Query, subject: int) -> int:
    """The end of the last phrase that its relations lead to."""
    reached = {subject}
    for link in query.relations:  # They are in the order of their subjects.
        if link.subject in reached:
            reached.add(link.object)
    return max(query.entities[index].words.stop for index in reached)
