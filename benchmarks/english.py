"""How often English is refused, and how often other languages are.

Usage: python benchmarks/english.py SAMPLES_FOLDER WORDNET_FOLDER

The second holds WordNet 3.0's data.noun, as Debian's wordnet-base does. Its names are the hard case: few, rare words.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from phrasebox.datasets.formats import read_dataset
from phrasebox.files import read_json_lines, read_lines
from phrasebox.language.checks import NotEnglish, check_english
from phrasebox.language.word_states import WordEncoder
from phrasebox.language.words import split_words
from phrasebox.runtime.session import Compute

ANIMALS_ARTEFACTS_FOODS_PLANTS = ("05", "06", "13", "20")


def common_names(wordnet: Path) -> Iterator[str]:
    """Without the Latin ones, which have a capital."""
    for fields in map(str.split, read_lines(wordnet / "data.noun")):
        if fields[0].isdigit() and len(fields[0]) == 8 and fields[1] in ANIMALS_ARTEFACTS_FOODS_PLANTS:
            names = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
            yield from (name.replace("_", " ") for name in names if name.islower())


def main(samples: Path, wordnet: Path) -> None:
    is_known, names = WordEncoder(Compute()).is_known, set(common_names(wordnet))
    rows = [row for _, row in read_json_lines(samples / "multi30k/captions.jsonl")]
    foreign = {row[language] for row in rows for language in ("de", "fr", "cs")}
    expressions = (read_dataset(samples / "refcoco-more" / name, "train") for name in ("refcoco", "refcoco+"))
    sets = {
        "COCO captions": set(read_lines(samples / "coco-more/annotations/other-captions.txt")),
        "RefCOCO expressions": {example.caption for dataset in expressions for example in dataset.examples},
        "Names of two words, after 'a'": {f"a {name}" for name in names if name.count(" ") == 1},
        "Names of three words or more": {name for name in names if name.count(" ") > 1},
        "German, French and Czech captions": foreign,
        "Their first three words": {" ".join(caption.split()[:3]) for caption in foreign},
    }
    for title, texts in sets.items():
        refused = 0
        for text in texts:
            try:
                check_english(split_words(text), is_known)
            except NotEnglish:
                refused += 1
        print(f"{title}: {refused:,} of {len(texts):,} refused ({refused / len(texts):.2%})")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
