"""Phrases that name things which are not in a photo. The lists are fixed, and training never uses them as absent."""

import zlib
from collections.abc import Sequence

import numpy as np

from phrasebox.datasets.example import Example
from phrasebox.language.entities import singular
from phrasebox.language.words import split_words

# Things that have nothing to do with most photos.
PLAIN = (
    *("a bulldozer", "a giraffe", "a toaster", "a zebra", "an elephant", "a submarine", "a helicopter", "a penguin"),
    *("a microwave", "a pineapple", "a harp", "a typewriter", "a crocodile", "a lighthouse", "a tractor", "a lobster"),
    *("a windmill", "a kangaroo", "a telescope", "a cactus", "an octopus", "a chessboard", "a saxophone", "a toilet"),
    *("a refrigerator", "a watermelon", "a dinosaur", "a locomotive", "a parrot", "a stapler", "an anchor", "a tiger"),
    *("two camels", "three pears", "some bananas", "a red ambulance", "a wooden cello", "the white piano"),
    *("a slice of pizza", "a pile of pumpkins"),
)
# For a noun in a photo's captions, look-alikes that the photo is unlikely to hold too.
PLAUSIBLE = {
    "dog": ("a cat", "a fox", "a sheep"),
    "cat": ("a dog", "a rabbit"),
    "horse": ("a cow", "a donkey"),
    "bike": ("a wheelchair", "a scooter"),
    "bicycle": ("a motorcycle", "a wheelchair"),
    "car": ("a bus", "a boat"),
    "boat": ("a car", "a surfboard"),
    "guitar": ("a violin", "a banjo"),
    "skateboard": ("a snowboard", "a surfboard"),
    "surfboard": ("a canoe", "a skateboard"),
    "ball": ("a frisbee", "a balloon"),
    "hat": ("a crown",),
    "bird": ("a kite", "a butterfly"),
}
_PLAIN_PER_PHOTO = 6


def absent_phrases(examples: Sequence[Example]) -> tuple[list[str], list[str]]:
    """For one photo, unrelated things and look-alikes of its own. Absent means that none of its captions names it."""
    named = caption_words(examples)
    rng = np.random.default_rng(zlib.crc32(examples[0].photo_id.encode()))
    plain = [PLAIN[index] for index in rng.permutation(len(PLAIN)) if noun_of(PLAIN[index]) not in named]
    plausible = {text for noun in named & PLAUSIBLE.keys() for text in PLAUSIBLE[noun] if noun_of(text) not in named}
    return plain[:_PLAIN_PER_PHOTO], sorted(plausible)


def caption_words(examples: Sequence[Example]) -> set[str]:
    return {singular(word.text) for example in examples for word in split_words(example.caption)}


def noun_of(phrase: str) -> str:
    return singular(phrase.split()[-1])
