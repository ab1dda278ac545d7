"""Mark the noun phrases of captions that nobody has marked, by rule. The phrase finder learns from these marks.

The closed classes of words come from the lexicon. Whether any other word is a noun or a verb is counted in the
captions themselves, at the places where grammar leaves little doubt.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from phrasebox.language import lexicon
from phrasebox.language.attributes import is_adjective, is_participle
from phrasebox.language.entities import noun_type
from phrasebox.language.inflection import singular
from phrasebox.language.words import COMMA, STOP

Texts = Sequence[str]
_OF_ONE = frozenset("a an one another each every this".split())
_DETERMINERS = lexicon.DETERMINERS.union(lexicon.SEVERAL, lexicon.NUMBERS, _OF_ONE, ("no", "any")) - {"that"}
_ADVERBS = """again ahead alone almost already apart away backwards close downhill else even far forward here how
    indoors like nearby now only outdoors overhead ready somewhere than too upside well able""".split()
_PRONOUNS = "what itself himself herself themselves i me you we us him them it".split()
_MODALS = "did could would should may might must had".split()
_CLOSED = lexicon.PREPOSITIONS.union(
    *(lexicon.CONJUNCTIONS, lexicon.SUBORDINATORS, lexicon.RELATIVE_PRONOUNS, lexicon.SUBJECT_PRONOUNS, lexicon.NOT),
    *(lexicon.AUXILIARIES - {"'s"}, lexicon.FINITE_VERBS, lexicon.FILLERS - _DETERMINERS - {"very"}),
    *(_ADVERBS, _PRONOUNS, _MODALS, (STOP,)),
)
_SUBJECTS = lexicon.SUBJECT_PRONOUNS | {"it", "who", "which"}
_BEFORE_A_VERB = lexicon.AUXILIARIES.union(_SUBJECTS, "to can will and then that".split())
_COLOURS = lexicon.COLOURS | lexicon.NAMED_COLOURS
_MODIFIERS = lexicon.ATTRIBUTES | lexicon.OPINIONS
_NEVER_LAST = _CLOSED - {"can"}
_ALSO_ADJECTIVES = frozenset("above close far inside nearby next opposite outside overhead".split())
_STAND_ALONE = {("one",), ("another",), ("all",), ("both",), ("each", "other"), ("the", "other")}
# As in "in the air" and "each other", they say where or how and name no thing.
_NO_THINGS = frozenset("air background camera distance foreground front other top".split())
# With "of" they make one phrase with what follows: "the edge of a table", "a slice of the pizza".
_PARTS = lexicon.PLACING | lexicon.AMOUNTS | {"side", "edge", "end", "corner"}


class Chunker:
    def __init__(self, captions: Iterable[Texts]) -> None:
        self._seen, self._as_noun, self._as_head, self._as_verb = (Counter[str]() for _ in range(4))
        self._compounds: set[tuple[str, str]] = set()
        """Pairs of words that were seen after an article, such as "dining room" and "sports car"."""
        for texts in captions:
            self._count(texts)

    def phrases(self, texts: Texts) -> list[range]:
        """The words of each phrase of one caption."""
        joined: list[range] = []
        for words in self._chunks(texts):
            goes_on = bool(joined) and _is_one_with(texts, joined[-1], words)
            joined.append(range(joined.pop().start if goes_on else words.start, words.stop))
        trimmed = (self._up_to_the_head(texts, words) for words in joined)
        return [words for words in trimmed if words and _names_a_thing(texts[words.start : words.stop])]

    def _count(self, texts: Texts) -> None:
        is_of_one = False  # Inside a phrase that opened with "a", a word in -s is a verb.
        for before, word, after in _in_context(texts):
            is_of_one = before in _OF_ONE or (is_of_one and _is_open(before))
            if not _is_open(word):
                continue
            self._seen[word] += 1
            if before in lexicon.ARTICLES and _is_open(after):
                self._compounds.add((word, after))
            if before in _DETERMINERS or before in lexicon.COLOURS or before == "of":
                self._as_noun[word] += 1
                self._as_head[word] += after in _CLOSED
            elif after in _DETERMINERS or before in lexicon.AUXILIARIES or (is_of_one and _is_plural(word)):
                self._as_verb[word] += 1

    def _chunks(self, texts: Texts) -> Iterator[range]:
        """Runs of determiners, modifiers and nouns."""
        start = 0
        for at, (before, word, after) in enumerate(_in_context((*texts, STOP))):
            run = texts[start:at]
            is_outside = word in _CLOSED and not _is_inside(run, word, after)
            is_outside |= (word == "'s" and not run) or (_is_open(word) and self._is_verb(run, before, word, after))
            if is_outside or (word in _DETERMINERS and _is_open(before) and not _is_modifier(before)):
                if run:
                    yield range(start, at)
                start = at + is_outside

    def _is_verb(self, run: Texts, before: str, word: str, after: str) -> bool:
        """Or an adverb. `run` holds the words of the phrase that it would go on, if any."""
        if word == "'s" or word.endswith("thing"):
            return False
        if run and (before in ("'s", "and", COMMA) or before in _DETERMINERS):  # "One dog", but "one looks on".
            return tuple(run) in _STAND_ALONE and self._as_verb[word] > self._as_noun[word]
        if word.endswith("ly") and not (self._as_head[word] or _is_modifier(word)):
            return not _is_modifier(after)
        if is_participle(word):
            return self._is_present_participle(run, before, word, after)
        if len(run) == 1 and before in _COLOURS:  # "A man in red holds".
            return after in lexicon.ARTICLES or (not _is_past(word) and self._is_mostly_verb(word))
        if run and _is_modifier(before):
            return after in _DETERMINERS and not self._as_head[word]
        if _is_past(word):  # "A snow covered slope", but "a clock mounted high".
            is_attribute = _is_open(after) and not (run and _is_modifier(after))
            return not is_attribute or (not run and before in lexicon.AUXILIARIES)
        if not run:
            may_be_verb = after in _DETERMINERS or before in _SUBJECTS or self._is_mostly_verb(word)
            return may_be_verb and before in _BEFORE_A_VERB
        is_compound, is_of_one = (before, word) in self._compounds, run[0] in _OF_ONE and "few" not in run
        if _is_plural(before):  # "Dogs play", but "a sports car".
            return not (is_compound and is_of_one)
        if _is_plural(word) and is_of_one and before not in lexicon.GROUPS and word not in lexicon.PAIRED:
            return True
        is_name = is_compound and not _is_plural(word)  # "A man holds" makes a pair too.
        signs = (after in lexicon.ARTICLES, self._is_mostly_verb(word))
        return all(signs) if is_name else any(signs)

    def _is_present_participle(self, run: Texts, before: str, word: str, after: str) -> bool:
        """And no noun such as "building", or part of a name such as "dining room"."""
        if self._as_head[word] > self._as_verb[word]:
            return after in _DETERMINERS
        if run and (_is_modifier(before) or _is_past(before)) and _is_open(after):
            # "A large wading bird", but "in red holding flowers".
            return before in _COLOURS and len(run) == 1 and (word, after) not in self._compounds
        is_attribute = self._as_noun[word] > self._as_verb[word] or before in lexicon.PREPOSITIONS
        return not (is_attribute and (word, after) in self._compounds)

    def _is_mostly_verb(self, word: str) -> bool:
        """Its other forms count too, since captions seldom have the bare verb."""
        stem = singular(word)
        forms = {word, f"{stem}s", f"{stem}ing", f"{stem.removesuffix('e')}ing", f"{stem}{stem[-1]}ing"}
        return sum(self._as_verb[form] for form in forms) > 3 * (self._as_noun[stem] + self._as_noun[f"{stem}s"])

    def _up_to_the_head(self, texts: Texts, words: range) -> range:
        """Without the adjectives at its end, as in "the lid open". What somebody is "in" may be a colour alone."""
        opens_a_thing = texts[words.start] in _DETERMINERS or texts[words.start - 1] in {"in", *lexicon.WEARING}
        while words and (_is_modifier(last := texts[words[-1]]) or last in _NEVER_LAST):
            is_colour = last in _COLOURS
            is_noun = self._as_head[last] > self._seen[last] / 10 or noun_type(last) != "other"
            if opens_a_thing if is_colour else is_noun:
                break
            words = words[:-1]
        return words


def _is_inside(run: Texts, word: str, after: str) -> bool:
    """Whether a word of a closed class goes on a phrase: "a can", "a black and white dog", "a small outside bar"."""
    if not run:
        return False
    if word in ("and", COMMA):
        return _is_modifier(run[-1]) and _is_modifier(after)
    lacks_its_noun = run[0] in lexicon.ARTICLES and all(map(_is_modifier, run[1:]))
    return lacks_its_noun and (word == "can" or (word in _ALSO_ADJECTIVES and _is_open(after)))


def _is_one_with(texts: Texts, first: range, second: range) -> bool:
    """True for "a plate" and "food" in "a plate of food", but not for "on top of food" or "a photo of a plate"."""
    last = texts[first[-1]]
    is_preposition = len(first) == 1 and (last in lexicon.PLACING or _is_modifier(last))
    is_whole = texts[second.start] not in lexicon.DETERMINERS or singular(last) in _PARTS
    return tuple(texts[first.stop : second.start]) == ("of",) and is_whole and not is_preposition


def _names_a_thing(texts: Texts) -> bool:
    if texts[-1] in _NO_THINGS:
        return len(texts) > 2 or texts[0] in ("a", "an") or tuple(texts) == ("the", "other")
    return texts[-1] not in _DETERMINERS or texts[-1] in ("one", "another")


def _in_context(texts: Texts) -> Iterator[tuple[str, str, str]]:
    """Each word between the one before and the one after."""
    return zip((STOP, *texts), texts, (*texts[1:], STOP), strict=False)


def _is_open(word: str) -> bool:
    return word not in _CLOSED and word not in _DETERMINERS


def _is_modifier(word: str) -> bool:
    return _is_open(word) and (word in _MODIFIERS or is_adjective(word) or word.isdigit())


def _is_past(word: str) -> bool:
    return word in lexicon.PAST_PARTICIPLES or (word.endswith("ed") and len(word) > 4 and not word.endswith("eed"))


def _is_plural(word: str) -> bool:
    return singular(word) != word or word in lexicon.PAIRED
