"""Relations between phrases, read by rule from the words that stand between them.

The reader walks through the phrases once. It keeps the clause's subjects and the phrase before, and decides from each
gap whether the next phrase starts a clause, joins a list, or is the object of something.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from phrasebox.language import lexicon
from phrasebox.language.words import COMMA, STOP, join_words
from phrasebox.values.query import Entity, Relation

_ANIMATE = ("people", "animals")
_REPAIRS = {"clothing": "wear", "bodyparts": "have"}
_BREAKS = lexicon.CONJUNCTIONS | lexicon.SUBORDINATORS
_UNSAID = (_BREAKS | lexicon.AUXILIARIES | lexicon.RELATIVE_PRONOUNS | lexicon.SUBJECT_PRONOUNS | lexicon.FILLERS) - {
    "as",
    "before",
    "after",
}


def find_relations(texts: Sequence[str], entities: Sequence[Entity]) -> tuple[tuple[Relation, ...], int | None]:
    """The relations between `entities` of a caption whose words are `texts`, and the index of the main one."""
    order: list[int] = []
    # Of phrases that overlap, as a caller's may, the first and shortest is read.
    for index in sorted(range(len(entities)), key=lambda i: (entities[i].words.start, entities[i].words.stop)):
        if not order or entities[index].words.start >= entities[order[-1]].words.stop:
            order.append(index)
    if not order:
        return (), None
    starts = [entities[index].words.start for index in order] + [len(texts)]
    stops = [0] + [entities[index].words.stop for index in order]
    gaps = [list(texts[stop:start]) for stop, start in zip(stops, starts, strict=True)]
    reader = _Reader(entities)
    for position, index in enumerate(order):
        reader.read(index, gaps[position], _until_stop(gaps[position + 1]))
    relations = [Relation(subject, predicate, target) for (subject, target), predicate in reader.predicates.items()]
    # In a bare list such as "a man, gloves, boots" nothing is said to belong to anyone.
    if len(order) < 3 or any(text not in (*lexicon.CONJUNCTIONS, STOP) for gap in gaps for text in gap):
        relations += _repairs(entities, relations)
    main = order[0] if reader.main is None else reader.main
    return tuple(sorted(relations, key=lambda relation: (relation.subject, relation.object))), main


@dataclass
class _Reader:
    entities: Sequence[Entity]
    predicates: dict[tuple[int, int], str] = field(default_factory=dict)
    main: int | None = None
    subjects: list[int] = field(default_factory=list)
    previous: list[int] = field(default_factory=list)
    """The phrase before, with those that "and" joins to it."""
    governors: list[int] = field(default_factory=list)
    """The subjects of the relation whose object is `previous`."""
    predicate: str = ""
    fronted: list[tuple[str, int]] = field(default_factory=list)
    """Places named before their subject: "In a park, ..."."""
    last_animate: list[int] = field(default_factory=list)
    has_verb: bool = False
    has_finite_verb: bool = False

    def read(self, index: int, gap: list[str], following: list[str]) -> None:
        if STOP in gap or not self.previous:
            self._open_sentence(index, _until_stop(gap[::-1])[::-1])
        elif not self.subjects:
            self._after_fronted_place(index, gap)
        elif gap == ["'s"]:
            self._possess(index)
        elif all(text in lexicon.CONJUNCTIONS for text in gap):
            self._coordinate(index, gap, following)
        elif _ends_clause(gap):
            self._open_clause(index)
        else:
            self._attach(index, gap)
        if self.entities[index].type in _ANIMATE:
            self.last_animate = [index]
        if following[-1:] and following[-1] in lexicon.OBJECT_PRONOUNS and self.subjects == [index]:
            self._link_to_pronoun(index, following)

    def _open_sentence(self, index: int, gap: list[str]) -> None:
        self.fronted = []
        if self.subjects and gap[:1] and gap[0] in (*lexicon.SUBJECT_PRONOUNS, "it") and _predicate(gap[1:]):
            self._relate(self.subjects, _predicate(gap[1:]), index)
        elif gap and _is_preposition(gap) and gap[-1] in lexicon.PREPOSITIONS:
            self.subjects, self.previous, self.fronted = [], [index], [(_predicate(gap), index)]
        else:
            self._open_clause(index)

    def _after_fronted_place(self, index: int, gap: list[str]) -> None:
        if gap and gap[-1] in lexicon.PREPOSITIONS:
            self._relate(self.previous, _predicate(gap), index)
        else:
            self._open_clause(index)

    def _open_clause(self, index: int) -> None:
        self.subjects, self.has_verb, self.has_finite_verb = [], False, False
        self._add_subject(index)
        self.fronted = []

    def _add_subject(self, index: int) -> None:
        self.previous = [*self.previous, index] if self.previous == self.subjects else [index]
        self.subjects, self.governors = [*self.subjects, index], []
        self.main = index if self.main is None else self.main
        self.predicates.update({(index, place): predicate for predicate, place in self.fronted})

    def _possess(self, index: int) -> None:
        """In "on a man's shoulder" the shoulder takes the man's part in the sentence."""
        owner = self.previous[-1]
        for governor in self.governors:
            self.predicates.pop((governor, owner), None)
            self.predicates[governor, index] = self.predicate
        self.subjects = [index if subject == owner else subject for subject in self.subjects]
        self.main = index if self.main == owner else self.main
        self.predicates[owner, index] = "has"
        self.previous = [index]

    def _coordinate(self, index: int, gap: list[str], following: list[str]) -> None:
        if not self.governors:
            self._add_subject(index)
            return
        unlike = self._is_animate(index) and not self._is_animate(self.previous[-1])
        if not self.has_finite_verb and unlike and self._is_animate(self.subjects[-1]):
            self._add_subject(index)
        elif self.has_verb and ((self.has_finite_verb and _starts_finite(following)) or (unlike and following)):
            self._open_clause(index)
        else:
            joined = self.previous if gap else []
            self._relate(self.governors, self.predicate, index)
            self.previous = [*joined, index]

    def _attach(self, index: int, gap: list[str]) -> None:
        last_part = _last_part(gap)
        if _is_preposition(gap):
            governors = self._preposition_governors(index, gap)
        else:
            governors = self._verb_governors(gap)
            if governors == self.subjects:
                self.has_verb = self.has_verb or not set(gap) & lexicon.WEARING
                self.has_finite_verb = self.has_finite_verb or _starts_finite(gap)
        if predicate := "has" if gap[-1] == "whose" else _predicate(last_part):
            self._relate(governors, predicate, index)
        else:
            self.previous = [index]

    def _preposition_governors(self, index: int, gap: list[str]) -> list[int]:
        before, kind = self.previous[-1], self.entities[index].type
        before_kind, preposition = self.entities[before].type, gap[-1]
        if gap == ["of"]:
            return [before]
        if (kind, preposition) in (("clothing", "in"), ("clothing", "with"), ("bodyparts", "with")):
            return self._wearers(index) or [before]
        if not self.governors or gap[0] in _BREAKS:
            return self.subjects
        if kind == "bodyparts" and before_kind not in ("scene", "bodyparts"):
            return [before]
        if before_kind in _REPAIRS:
            return self.governors
        if preposition in ("with", "without") and not self._is_animate(index):
            is_place = self.predicate.split()[-1] in lexicon.PREPOSITIONS and self.predicate != "with"
            return [before] if is_place or self._is_animate(before) else self.subjects
        if not self.has_verb and self.predicate not in ("with", "of") and not self._is_animate(self.subjects[-1]):
            return [before]
        return self.subjects

    def _verb_governors(self, gap: list[str]) -> list[int]:
        before = self.previous[-1]
        opening = gap[1:] if gap[0] == COMMA else gap
        verb = opening[0]
        if verb in lexicon.WEARING or verb in ("who", "whose"):
            return (self.previous if self._is_animate(before) else self.last_animate) or [before]
        if verb in lexicon.RELATIVE_PRONOUNS:
            return [before]
        if not self.governors or gap[0] == COMMA or verb in _BREAKS or self.entities[before].type in _REPAIRS:
            return self.subjects
        if verb in lexicon.PAST_PARTICIPLES or verb.endswith("ed"):
            return [before]
        if verb.endswith("ing") and self._is_animate(before) and self.has_verb:
            return self.previous
        return self.subjects

    def _wearers(self, index: int) -> list[int]:
        """In "a man and a woman in hats" both wear them; in "a man and a woman in a hat" she does."""
        together = self.entities[index].count != 1 and all(self._is_animate(other) for other in self.previous)
        return self.previous if together else self.last_animate

    def _link_to_pronoun(self, index: int, following: list[str]) -> None:
        """In "a man sleeps while a dog watches him", "him" is the caption's first subject."""
        if self.main not in (None, index) and (predicate := _predicate(_last_part(following[:-1]))):
            self.predicates[index, self.main or 0] = predicate

    def _relate(self, governors: list[int], predicate: str, index: int) -> None:
        self.predicates.update({(governor, index): predicate for governor in governors})
        self.governors, self.predicate, self.previous = governors, predicate, [index]

    def _is_animate(self, index: int) -> bool:
        return self.entities[index].type in _ANIMATE


def _repairs(entities: Sequence[Entity], relations: list[Relation]) -> list[Relation]:
    """The context graph paper's supplement, 1.3: clothing or a body part on its own belongs to the nearest person."""
    linked = {end for relation in relations for end in (relation.subject, relation.object)}
    people = [index for index, entity in enumerate(entities) if entity.type == "people"]
    if not people:
        return []

    def distance(first: int, second: int) -> int:
        one, other = entities[first].words, entities[second].words
        return max(one.start - other.stop, other.start - one.stop)

    return [
        Relation(min(people, key=lambda person: distance(person, index)), _REPAIRS[entity.type], index)
        for index, entity in enumerate(entities)
        if entity.type in _REPAIRS and index not in linked
    ]


def _until_stop(texts: list[str]) -> list[str]:
    return texts[: texts.index(STOP)] if STOP in texts else texts


def _is_preposition(gap: list[str]) -> bool:
    known = lexicon.PREPOSITIONS | lexicon.PREPOSITION_PARTS | lexicon.FILLERS | lexicon.CONJUNCTIONS
    return all(text in known or text in lexicon.PLACES for text in gap)


def _ends_clause(gap: list[str]) -> bool:
    if gap[-2:-1] == ["there"] and gap[-1] in lexicon.AUXILIARIES:
        return True
    return gap[-1] in _BREAKS and gap[-2:] not in (["dressed", "as"], ["such", "as"]) and not _is_chase(gap)


def _is_chase(gap: list[str]) -> bool:
    return gap[-1] == "after" and len(gap) > 1 and gap[-2].startswith(("run", "chas", "look", "div", "jump", "swim"))


def _starts_finite(texts: list[str]) -> bool:
    """Whether the words open with a verb that can carry a sentence: "runs" or "is", but not "running"."""
    said = [text for text in texts if text != COMMA and not text.endswith("ly")]
    if not said or said[0] in lexicon.PREPOSITIONS | lexicon.RELATIVE_PRONOUNS | lexicon.PAST_PARTICIPLES | _BREAKS:
        return False
    return said[0] in lexicon.FINITE_VERBS or not said[0].endswith(("ing", "ed"))


def _last_part(gap: list[str]) -> list[str]:
    """What follows the last break: "holds", of "smiles and holds"."""
    breaks = [position for position, text in enumerate(gap[:-1]) if text in _BREAKS]
    return gap[breaks[-1] + 1 :] if breaks else gap


def _predicate(texts: list[str]) -> str:
    return join_words([text for text in texts if text not in _UNSAID])
