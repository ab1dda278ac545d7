"""SNLI-VE and VQAv2: a text about a photo, and its answers."""

from dataclasses import dataclass
from pathlib import Path

from phrasebox.datasets.example import MissingSplit
from phrasebox.datasets.photos import PhotoFolder
from phrasebox.errors import PhraseboxError
from phrasebox.files import checked_text, read_json, read_json_lines, reading

ENTAILMENT_LABELS = ("entailment", "neutral", "contradiction")


@dataclass(frozen=True)
class Question:
    photo_id: str
    photo: Path | None
    text: str
    answers: tuple[str, ...]
    """SNLI-VE's label, or VQA's ten answers."""


def read_snli_ve(folder: Path, split: str, photos: Path | None) -> list[Question]:
    path = _one(folder, f"snli_ve_{split}.jsonl", split)
    found = PhotoFolder(photos, [folder / "images", folder / "flickr30k-images", folder / "../flickr30k/images"])
    questions = []
    for place, record in read_json_lines(path):
        with reading(place):
            # Its generator and its README spell the key differently.
            photo_id = str({key.lower().replace("_", ""): value for key, value in record.items()}["flickr30kid"])
            if record["gold_label"] not in ENTAILMENT_LABELS:
                raise PhraseboxError(
                    f"gold_label is {record['gold_label']!r}, not one of {', '.join(ENTAILMENT_LABELS)}"
                )
            text = checked_text(record["sentence2"], "sentence2")
            questions.append(Question(photo_id, found.find(photo_id), text, (record["gold_label"],)))
    return questions


def read_vqa(folder: Path, split: str, photos: Path | None) -> list[Question]:
    asked, answered = (_one(folder, f"*_{split}2014_{kind}.json", split) for kind in ("questions", "annotations"))
    found = PhotoFolder(photos, [folder / f"{split}2014"])
    annotations, records = read_json(answered), read_json(asked)
    with reading(answered):
        answers = {
            annotation["question_id"]: tuple(checked_text(one["answer"], "an answer") for one in annotation["answers"])
            for annotation in annotations["annotations"]
        }
    questions = []
    with reading(asked):
        for record in records["questions"]:
            if not answers.get(record["question_id"]):
                raise PhraseboxError(f"question {record['question_id']} has no answers in {answered.name}")
            name = f"COCO_{split}2014_{record['image_id']:012d}"
            text = checked_text(record["question"], "a question")
            questions.append(Question(name, found.find(name), text, answers[record["question_id"]]))
    return questions


def _one(folder: Path, pattern: str, split: str) -> Path:
    if not split.isidentifier() or not (paths := sorted(folder.glob(pattern))):
        raise MissingSplit(f"{folder}: no split {split!r}: expected {pattern}")
    return paths[-1]
