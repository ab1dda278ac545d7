"""Find the phrases of a sentence with a trained tagger."""

from pathlib import Path

import numpy as np

from phrasebox.language import lexicon
from phrasebox.language.entities import noun_type
from phrasebox.language.inflection import singular
from phrasebox.language.places import is_only_place
from phrasebox.language.word_states import WordEncoder, pad_states
from phrasebox.language.words import COMMA
from phrasebox.runtime.folder import ModelFolder
from phrasebox.runtime.session import Compute
from phrasebox.values.query import PHRASE_TYPES

KIND = "phrases"
OUTSIDE, FIRST, INSIDE = range(3)
_MODIFIERS = (lexicon.COLOURS | lexicon.NAMED_COLOURS, lexicon.MATERIALS)
_BEFORE_A_PHRASE = lexicon.PREPOSITIONS | lexicon.CONJUNCTIONS | lexicon.AUXILIARIES | lexicon.RELATIVE_PRONOUNS
_NO_PARTS = lexicon.AMOUNTS.union(lexicon.PROPERTIES, lexicon.NUMBERS, lexicon.PREPOSITIONS, lexicon.PAST_PARTICIPLES)
_EDGES = "side corner end edge foot base midst surface bank shore".split()  # After a preposition they only say where.
_PERSONS = ("man", "woman", "guy", "lady", "girl", "boy", "kid", "person", "dude")


class PhraseFinder:
    def __init__(self, folder: Path, words: WordEncoder, compute: Compute) -> None:
        self._tagger = ModelFolder.open(folder, KIND).runner(compute.on_cpu())
        self._words = words
        self.is_known = words.is_known

    def find(self, texts: tuple[str, ...]) -> list[tuple[range, str | None]]:
        """The words and the type of each phrase in one sentence."""
        states, lengths = pad_states(self._words.encode([texts]))
        outputs = self._tagger(states=states, lengths=lengths)
        found: list[tuple[range, str | None]] = []
        for words in decode_phrases(texts, outputs["tag_logits"][0]):
            phrase_type = PHRASE_TYPES[outputs["type_logits"][0, words].sum(axis=0).argmax()]
            found += _person_and_garment(texts, words) or [(words, phrase_type)]
        return found


def _person_and_garment(texts: tuple[str, ...], words: range) -> list[tuple[range, str | None]]:
    """Hasty text leaves out the link, as in "guy gray hat". No name has an attribute after such a word."""
    if noun_type(texts[words[-1]]) == "clothing":
        for index in words[1:]:
            if texts[index - 1] in _PERSONS and texts[index] in lexicon.ATTRIBUTES - {COMMA, "and"}:
                return [(range(words.start, index), "people"), (range(index, words.stop), "clothing")]
    return []


_OPENERS = {(word,) for word in (*lexicon.ARTICLES, "any", "every")}


def decode_phrases(texts: tuple[str, ...], tag_logits: np.ndarray) -> list[range]:
    """The phrases in a sentence's (words, 3) tag logits, without those that only say where something is."""
    # Said alone, "far left" refers to whatever is there, and "the camera" to a camera that is in view.
    if is_only_place(texts) or (len(texts) == 2 and texts[0] in lexicon.ARTICLES and texts[1] != COMMA):
        return [range(len(texts))]
    phrases: list[range] = []
    for position, tag in enumerate(_with_closed_words(texts, _best_tags(tag_logits))):
        is_next = bool(phrases) and phrases[-1].stop == position
        # A word such as "any" is no phrase by itself where a phrase follows at once.
        if is_next and (tag == INSIDE or (tag == FIRST and texts[phrases[-1].start : position] in _OPENERS)):
            phrases[-1] = range(phrases[-1].start, position + 1)
        elif tag != OUTSIDE:
            phrases.append(range(position, position + 1))
    trimmed = [words for words in (_trim(texts, words) for words in phrases) if words]
    trimmed = _with_modifiers_joined(texts, trimmed)
    things = [words for words in trimmed if not is_only_place(texts[words.start : words.stop])]
    things = [words for words in things if not _is_the_photo(texts, words) and not _is_only_grammar(texts, words)]
    # In "find the second from the left" the place is all that names the thing.
    return (
        things
        or [words for words in trimmed if not lexicon.ORDINALS.keys().isdisjoint(texts[words.start : words.stop])][:1]
    )


def _with_closed_words(texts: tuple[str, ...], tags: list[int]) -> list[int]:
    """The few words whose part is certain, whatever a finder was trained on."""
    for position, text in enumerate(texts):
        if text in lexicon.NOT or text in ("except", "excluding") or _is_courtesy(texts, position):
            tags[position] = OUTSIDE
        elif text == "or" and not lexicon.WITHOUT.isdisjoint(texts[:position]) and _has_article(texts, position + 1):
            tags[position] = OUTSIDE  # One thing may be "a hat or a cap", but who is without them lacks two.
        elif text in ("everybody", "everyone") or (text == "who" and position == 0):
            tags[position] = FIRST
        elif text == "of" and position + 1 < len(texts):
            _tag_around_of(texts, tags, position)
    return tags


def _tag_around_of(texts: tuple[str, ...], tags: list[int], position: int) -> None:
    """ "The handle of the cup" names two things, and "a drawing of a cup" one. The tagger's data has few of either."""
    start = position
    while start > 0 and texts[start - 1] not in _BEFORE_A_PHRASE and texts[start] not in lexicon.DETERMINERS:
        start -= 1
    head, has_determiner = singular(texts[position - 1]), texts[start] in lexicon.DETERMINERS
    if head in lexicon.DEPICTIONS and _opens_with_the_photo(texts[:position]):
        tags[: position + 2] = [OUTSIDE] * (position + 1) + [FIRST]
    elif texts[position + 1] in lexicon.DETERMINERS and start < position and (has_determiner or start == 0):
        is_after_preposition = start > 0 and texts[start - 1] in lexicon.PREPOSITIONS
        # Later in a sentence the tagger keeps the part, as one phrase with its whole. Flickr30k's labels do the same.
        is_settled = tags[position - 1] != OUTSIDE and any(tag != OUTSIDE for tag in tags[:start])
        if head in lexicon.PLACING or head in ("inside", "outside"):  # "The top of the cup" is one phrase.
            is_named = texts[start] == "the" and head not in ("left", "right", *lexicon.ORDINALS)
            if is_named and not is_after_preposition:
                tags[start : position + 2] = [FIRST, *[INSIDE] * (position - start + 1)]
        elif head not in _NO_PARTS and not (head in _EDGES and is_after_preposition) and not is_settled:
            tags[start : position + 2] = [FIRST, *[INSIDE] * (position - start - 1), OUTSIDE, FIRST]


def _opens_with_the_photo(texts: tuple[str, ...]) -> bool:
    """True for "a blurry photo" and "this is a close up", but not for "the photo" or "a man with a photo"."""
    said = texts[2:] if texts[:2] in (("this", "is"), ("it", "is"), ("here", "is")) else texts
    is_one_phrase = (_BEFORE_A_PHRASE - {"and", "up", COMMA}).isdisjoint(said) and lexicon.ARTICLES.isdisjoint(said[1:])
    return is_one_phrase and said[:1] != ("the",) and (said[-1:] != ("up",) or said[-2:-1] == ("close",))


def _is_only_grammar(texts: tuple[str, ...], words: range) -> bool:
    return (lexicon.PREPOSITIONS | lexicon.CONJUNCTIONS | lexicon.AUXILIARIES).issuperset(
        texts[words.start : words.stop]
    )


def _with_modifiers_joined(texts: tuple[str, ...], phrases: list[range]) -> list[range]:
    """In "a white with red bus" and "a glass and steel tower", the first colour or material is no thing."""
    joined: list[range] = []
    for words in phrases:
        if joined and texts[joined[-1].stop : words.start] in (("and",), ("with",)) and len(words) > 1:
            first = {texts[index] for index in joined[-1]} - lexicon.DETERMINERS
            # In "a man in black and white shoes" either reading is fair, so the finder's stands.
            is_worn = texts[: joined[-1].start][-1:] in (("in",), ("wearing",))
            if not is_worn and any(first | {texts[words.start]} <= kind for kind in _MODIFIERS):
                words = range(joined.pop().start, words.stop)
        joined.append(words)
    return joined


def _has_article(texts: tuple[str, ...], position: int) -> bool:
    return position < len(texts) and texts[position] in lexicon.ARTICLES


def _is_courtesy(texts: tuple[str, ...], position: int) -> bool:
    """At a sentence's end or before a comma, and not as in "hi vis vest"."""
    return texts[position] in lexicon.COURTESIES and texts[position + 1 : position + 2] in ((), (COMMA,))


def _is_the_photo(texts: tuple[str, ...], words: range) -> bool:
    """True for "this picture" in "the cat in this picture", and not for "the picture on the wall"."""
    if len(words) != 2 or texts[words[1]] not in lexicon.PICTURE - {"screen", "frame"}:
        return False
    return texts[words[0]] == "this" or (
        texts[words[0]] in ("the", "my") and texts[: words[0]][-1:] in (("in",), ("from",))
    )


def _best_tags(tag_logits: np.ndarray) -> list[int]:
    """Viterbi search for the likeliest tags in which INSIDE never opens a phrase."""
    totals, sources = [0.0, -np.inf, -np.inf], []
    for logits in tag_logits.tolist():
        best = max((OUTSIDE, FIRST, INSIDE), key=totals.__getitem__)
        sources.append((best, best, max((FIRST, INSIDE), key=totals.__getitem__)))
        totals = [totals[source] + logit for source, logit in zip(sources[-1], logits, strict=True)]
    tags = [int(np.argmax(totals))]
    for source in reversed(sources[1:]):
        tags.append(source[tags[-1]])
    return tags[::-1]


def _trim(texts: tuple[str, ...], words: range) -> range:
    """Drop commas at the ends, and "the left of" from "the left of a man": that belongs to the relation."""
    start, stop = words.start, words.stop
    if "of" in texts[start : stop - 1]:
        after = texts.index("of", start) + 1
        if is_only_place(texts[start:after]) and {"left", "right"} & set(texts[start:after]):
            start = start if is_only_place(texts[start:stop]) else after
    while start < stop and texts[start] in (COMMA, "and", "'s"):
        start += 1
    while start < stop and texts[stop - 1] in (COMMA, "and", *lexicon.ARTICLES):
        stop -= 1
    return range(start, stop)
