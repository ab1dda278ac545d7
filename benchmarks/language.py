"""The phrase finder on Flickr30k Entities' val captions, and the relation rules on relations.txt.

Usage: python benchmarks/language.py FLICKR_FOLDER
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from phrasebox.datasets.formats import read_dataset
from phrasebox.errors import PhraseboxError
from phrasebox.evaluation.scoring import match_spans
from phrasebox.language.parser import parse_spans, parse_text
from phrasebox.language.word_states import WordEncoder
from phrasebox.loading import open_finder
from phrasebox.runtime.session import Compute


def f1(pairs: list[tuple[set, set]]) -> str:
    """From each caption's (true, found) sets."""
    right = sum(len(truth & found) for truth, found in pairs)
    true_count, found_count = (sum(len(pair[side]) for pair in pairs) for side in (0, 1))
    return (
        f"F1 {200 * right / (true_count + found_count):.1f}, precision {100 * right / found_count:.1f}, "
        f"recall {100 * right / true_count:.1f} ({true_count:,} in {len(pairs):,} captions)"
    )


def labelled_relations() -> Iterator[tuple[str, list[tuple[int, int]], set[tuple[int, int]]]]:
    for line in Path(__file__).with_name("relations.txt").read_text().splitlines():
        if not line.startswith("#"):
            marked, links = line.split(" |")
            phrases = enumerate(re.finditer(r"\[.*?\]", marked))
            spans = [(match.start() - 2 * number, match.end() - 2 * number - 2) for number, match in phrases]
            pairs = {(int(subject), int(target)) for subject, target in re.findall(r"(\d+)>(\d+)", links)}
            yield re.sub(r"[\[\]]", "", marked), spans, pairs


def main(flickr: Path) -> None:
    find = open_finder(WordEncoder(Compute()), Compute())
    given, plain = [], []
    for caption, spans, truth in labelled_relations():
        given.append((truth, {(link.subject, link.object) for link in parse_spans(caption, spans).relations}))
        query = parse_text(caption, find)
        labelled = match_spans([mention.span for mention in query.entities], spans)
        ends = [labelled.get(index, -1 - index) for index in range(len(query.entities))]
        plain.append((truth, {(ends[link.subject], ends[link.object]) for link in query.relations}))
    print("Relations, given spans:", f1(given))
    print("Relations, from plain text:", f1(plain))

    phrases = []
    for example in read_dataset(flickr, "val").examples:
        try:
            found = {mention.span for mention in parse_text(example.caption, find).entities}
        except PhraseboxError:
            found = set()
        phrases.append(({target.span for target in example.targets}, found))
    print("Phrases, exact spans:", f1(phrases))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
