"""Search against SigLIP 2 in transformers, on the same photos: python benchmarks/search.py SAMPLES WORK

Search runs as a user gets it, at its default threshold. WORK keeps the indexes, the peer's vectors and each query's
hits, so a run that was stopped goes on. After a change to search, delete its folder `hits`.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from search_cases import (
    DEPTH,
    KINDS,
    Case,
    average_precision,
    caption_cases,
    condition_cases,
    foreign_cases,
    indexed,
    subjects_of,
)

import phrasebox
from phrasebox.datasets.formats import read_dataset
from phrasebox.files import write_json
from phrasebox.values.boxes import area

Ranked = list[list[Path]]
_PEER_TEMPLATE = "this is a photo of {}."  # As its model card words a short text.


def searched(photos: Sequence[Path], cases: Sequence[Case], top: int, folder: Path) -> Ranked:
    file = folder.parent / "hits" / f"{folder.name}.json"
    known = json.loads(file.read_text()) if file.exists() else {}
    if missing := [case.text for case in cases if case.text not in known]:
        index = phrasebox.open_index(indexed(photos, folder))
        for number, text in enumerate(missing, start=1):
            known[text] = [hit.path.name for hit in index.search(text, top=top)]
            if number % 25 == 0 or number == len(missing):
                write_json(file, known)
    by_name = {photo.name: photo for photo in photos}
    return [[by_name[name] for name in known[case.text]] for case in cases]


def ranked_by_peer(photos: Sequence[Path], texts: Sequence[str], options: argparse.Namespace) -> Ranked:
    from search_peer import SiglipPeer

    peer = SiglipPeer(options.work / "peer", options.bf16)
    cosines = peer.texts(texts) @ peer.photos(photos).T
    return [[photos[place] for place in np.argsort(-row)[:DEPTH]] for row in cosines]


def report(cases: Sequence[Case], depth: int, **rankings: Ranked) -> dict[str, np.ndarray]:
    """A line for each kind of query. Average precision over the first 1 is recall at 1."""
    means = {}
    for kind in dict.fromkeys(case.kind for case in cases):
        places = [place for place, case in enumerate(cases) if case.kind == kind]
        unanswered = np.mean([not rankings["search"][place] for place in places])
        line = f"{kind:12} {len(places):4} queries, no hit for {100 * unanswered:5.1f}%"
        if cases[places[0]].answers:
            scores = [
                [average_precision(ranked[place][:depth], cases[place].answers) for place in places]
                for ranked in rankings.values()
            ]
            means[kind] = 100 * np.mean(scores, axis=1)
            line += "".join(f"  {name} {mean:5.1f}" for name, mean in zip(rankings, means[kind], strict=True))
        print(line, flush=True)
    return means


def conditions(options: argparse.Namespace) -> None:
    photos, cases = condition_cases(read_dataset(options.samples / "coco-more", "val"))
    ours = searched(photos, cases, DEPTH, options.work / "coco-more")
    peer = ranked_by_peer(photos, [case.text for case in cases], options)
    prompted = ranked_by_peer(photos, [_PEER_TEMPLATE.format(case.text) for case in cases], options)
    means = report(cases, DEPTH, search=ours, peer=peer, prompted_peer=prompted)
    print("mean of the five:", np.mean([means[kind] for kind in KINDS], axis=0).round(1))
    right = [photo in case.answers for case, hits in zip(cases, ours, strict=True) for photo in hits]
    print(f"{100 * np.mean(right):.1f}% of the {len(right):,} hits are right")


def examples(options: argparse.Namespace) -> None:
    """For each class that 5 to 200 of the photos have: one box from COCO's train, under a name that means nothing."""
    train, val = (
        read_dataset(options.samples / name, split) for name, split in (("coco", "train"), ("coco-more", "val"))
    )
    model, answers, shown, precisions = phrasebox.load(), defaultdict(set), {}, []
    for example in val.examples:
        for target in example.targets:
            answers[target.class_id].add(example.photo)
    for example in train.examples:
        for target in example.targets:
            if target.boxes_xyxy and area(example.fractions(target.boxes_xyxy))[0] > 0.01:
                shown.setdefault(target.class_id, (example.photo, example.fractions(target.boxes_xyxy)[0]))
    index = phrasebox.open_index(options.work / "coco-more", model=model)
    for class_id, (photo, box_xyxy) in shown.items():
        if 5 <= len(answers[class_id]) <= 200:
            scene = model.encode(photo, cache=True)
            kind = phrasebox.ObjectClass("qz-7", examples=[(scene, box_xyxy * ((scene.width, scene.height) * 2))])
            ranked = [Path(hit.path.name) for hit in index.search(kind)]
            precisions.append(average_precision(ranked, frozenset(Path(one.name) for one in answers[class_id])))
    print(f"one example box, {len(precisions)} classes: search {100 * np.mean(precisions):.1f}", flush=True)


def whole_photos(options: argparse.Namespace) -> None:
    """Each photo with a subject is the query, among the others. A hit is right if it has such a thing."""
    val, index = read_dataset(options.samples / "coco-more", "val"), phrasebox.open_index(options.work / "coco-more")
    subjects, precisions = subjects_of(val), []
    for photo in (example.photo for example in val.examples if example.photo.name in subjects):
        answers = {one.photo for one in val.examples if subjects[photo.name] in {its.class_id for its in one.targets}}
        if answers := frozenset(Path(one.name) for one in answers - {photo}):
            ranked = [Path(hit.path.name) for hit in index.search(photo, top=DEPTH + 1) if hit.path.name != photo.name]
            precisions.append(average_precision(ranked, answers))
    print(f"a whole photo, {len(precisions)} photos: search {100 * np.mean(precisions):.1f}", flush=True)


def captions(options: argparse.Namespace) -> None:
    photos, cases = caption_cases(options.samples, ["val", "test", "sharp"])
    cases += foreign_cases(options.samples)[: options.foreign]
    ours = searched(photos, cases, 1, options.work / "flickr")
    report(cases, 1, search=ours, peer=ranked_by_peer(photos, [case.text for case in cases], options))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--bf16", action="store_true", help="Run the peer in bfloat16.")
    parser.add_argument("--foreign", type=int, help="Use only so many captions in other languages.")
    options = parser.parse_args()
    conditions(options)
    examples(options)
    whole_photos(options)
    captions(options)


if __name__ == "__main__":
    main()
