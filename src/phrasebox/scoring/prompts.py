"""Every text that the detector's text tower is given for an entity.

Each network was trained with its own form of prompt, so the forms cannot be merged without training it again.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from phrasebox.language import lexicon
from phrasebox.language.entities import is_colour, is_crowd
from phrasebox.language.inflection import singular
from phrasebox.values.query import Entity

Embed = Callable[[Sequence[str]], np.ndarray]
"""The (len(texts), E) unit vectors of some texts."""
COLOURS = tuple(sorted(lexicon.COLOURS - {"grey"} | {"orange"}))
_TEMPLATES = ("{}", "a {}", "a photo of a {}")


def ensemble_vectors(prompts: Sequence[str], embed: Embed) -> np.ndarray:
    """(len(prompts), E), for zero-shot scoring. The mean over some templates finds more than a bare noun does."""
    names = [re.sub(r"^(an?|the) (?=.)", "", prompt) for prompt in prompts]
    vectors = embed([template.format(name) for name in names for template in _TEMPLATES])
    vectors = vectors.reshape(len(names), len(_TEMPLATES), -1).sum(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def noun_vectors(nouns: Sequence[str], embed: Embed) -> np.ndarray:
    """(len(nouns), E). For long lists, on which the ensemble would take three times as long."""
    return embed([_TEMPLATES[-1].format(noun) for noun in nouns])


def first_stage_vector(prompt: str, embed: Embed) -> np.ndarray:
    """(E,). Each vector costs a search one pass over its index, so a general word and its hyponyms share one."""
    total = embed([f"a {name}" for name in (prompt, *lexicon.HYPONYMS.get(prompt, ()))]).sum(axis=0)
    return total / np.sqrt(np.square(total).sum())


@lru_cache(maxsize=8192)
def rescoring_texts(prompt: str) -> tuple[str, str]:
    """For the rescoring head: "a small brown dog" and "dog"."""
    named = " ".join(words_of(prompt))
    return f"{'an' if named[0] in 'aeiou' else 'a'} {named}", bare_noun(prompt)


def graph_texts(entity: Entity) -> tuple[str, str]:
    """For the context graph: the phrase as a whole, and one of the things that it names."""
    # Position words only confuse the detector. The network gets them as hints.
    text = " ".join(word for word in entity.text.split() if word == entity.noun or word not in lexicon.PLACES)
    if is_colour(entity):  # "a man in blue"
        return text, f"{entity.noun} shirt"
    if entity.noun in lexicon.PLACES and entity.type != "clothing":  # "far left"
        return entity.text, "person"
    return text, "person" if is_crowd(entity) else singular(entity.noun)


def texts_read(entities: Sequence[Entity]) -> list[str]:
    """Those of both the context graph and the rescoring head."""
    return [text for entity in entities for text in (*graph_texts(entity), *rescoring_texts(entity.prompt))]


def in_each_colour(prompt: str) -> list[str]:
    """ "black vest", "blue vest" and so on for "yellow vest". There are none unless it names just one colour."""
    words = prompt.replace("grey", "gray").split()
    named = [position for position, word in enumerate(words[:-1]) if word in COLOURS]
    if len(named) != 1:
        return []
    return [" ".join([*words[: named[0]], colour, *words[named[0] + 1 :]]) for colour in COLOURS]


@lru_cache(maxsize=8192)
def bare_noun(prompt: str) -> str:
    """Without its attributes: "dog" for "small brown dog", but "hot dog" whole."""
    *modifiers, last = words_of(prompt)
    return " ".join([*(word for word in modifiers if word not in lexicon.ATTRIBUTES), last])


def words_of(prompt: str) -> list[str]:
    """Without an article."""
    first, *others = prompt.split() or ["thing"]
    return others if first in lexicon.ARTICLES and others else [first, *others]
