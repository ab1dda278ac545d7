"""MDETR-style COCO: each `images` entry is one caption of a photo, and each box lists its characters."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from phrasebox.datasets import coco, coco_fields, coco_writer
from phrasebox.datasets.example import Dataset, Example, Target, phrase_target
from phrasebox.datasets.frames import frame_of
from phrasebox.datasets.labels import Labels
from phrasebox.datasets.results import is_absent, scored_boxes, with_photo_fields
from phrasebox.files import checked_text, reading, write_lines
from phrasebox.progress import LeftOut
from phrasebox.values.classes import ObjectClass
from phrasebox.values.grounding import checked_spans
from phrasebox.values.query import Span

_IMAGE_FIELDS = coco_fields.IMAGE_FIELDS | {"caption", "tokens_positive_eval", "tokens_absent"}
_ANNOTATION_FIELDS = coco_fields.ANNOTATION_FIELDS | {"tokens_positive"}


def read(path: Path, content: dict[str, Any], split: str, photos: Path | None) -> Dataset:
    folder, examples, left_out = coco.photo_folder(path, content, photos), [], LeftOut()
    coco_fields.count_file_fields(content, left_out)
    if isinstance(categories := content.get("categories"), list) and len(categories) > 1:  # One alone is "object".
        left_out.add("categories", count=len(categories))
    for place, image, annotations in coco.images_with_annotations(path, content):
        with reading(place):
            name, caption = checked_text(image["file_name"], "file_name"), checked_text(image["caption"], "caption")
            left_out.add_fields("images", image, _IMAGE_FIELDS)
            photo = folder.find(name)
            frame = frame_of(image.get("width"), image.get("height"), photo)
            marks = defaultdict(list)
            for annotation in annotations:
                left_out.add_fields("annotations", annotation, _ANNOTATION_FIELDS)
                spans = phrase_spans(caption, annotation["tokens_positive"])
                if not spans:
                    left_out.add("boxes of no phrase", place)
                elif one := coco.instance_of(annotation, frame, place, left_out):
                    left_out.add("the field 'iscrowd' of annotations", count=coco_fields.is_set(annotation, "iscrowd"))
                    for span in spans:
                        marks[span].append(one)
            targets = [phrase_target(span, of_span) for span, of_span in marks.items()]
            targets += [
                Target(span, (), (), absent=True) for span in checked_spans(caption, image.get("tokens_absent", ()))
            ]
            targets.sort(key=lambda target: target.span)
            examples.append(with_photo_fields(Example(name, photo, frame, caption, tuple(targets)), image))
    return coco.on_photos(Dataset(path.name, split, tuple(examples), folder.path, left_out=left_out), content)


def phrase_spans(caption: str, tokens_positive: Iterable[Sequence[int]]) -> list[Span]:
    """Some files list a phrase word by word, so spans with only spaces between them are joined."""
    spans: list[Span] = []
    for start, end in sorted(checked_spans(caption, tokens_positive)):
        if spans and not caption[spans[-1][1] : start].strip():
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def write(labels: Labels, out: Path) -> None:
    images = (
        {
            "id": number,
            "file_name": labels.name_of(record.image),
            "width": record.result.width,
            "height": record.result.height,
            "caption": record.result.caption,
            "tokens_positive_eval": [[phrase.span] for phrase in record.result.phrases if phrase.box],
            "tokens_absent": [phrase.span for phrase in record.result.phrases if is_absent(phrase)],
        }
        | labels.photo_fields(record.image, record.image_digest)
        for number, record in enumerate(labels.complete_records(), start=1)
    )
    annotations = (
        coco_writer.annotation_of(number, one) | {"category_id": 1, "tokens_positive": [phrase.span]}
        for number, record in enumerate(labels.complete_records(), start=1)
        for phrase in record.result.phrases
        for one in scored_boxes(phrase)
    )
    info = {"description": labels.description} | labels.folder_fields
    write_lines(out, coco_writer.file_text(info, [ObjectClass("object", 1)], images, annotations))
