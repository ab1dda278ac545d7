"""Bottom-up-attention TSV files, in the original layout of six columns or LXMERT's of ten."""

import base64
import re
from pathlib import Path

import numpy as np

from phrasebox.encoders.labelled import LabelledRegions
from phrasebox.errors import PhraseboxError
from phrasebox.files import reading
from phrasebox.values.boxes import checked_frame

_LAYOUTS = {
    6: ("id", "width", "height", "count", "boxes", "features"),
    10: (
        "id",
        "height",
        "width",
        "labels",
        "label_scores",
        "attributes",
        "attribute_scores",
        "count",
        "boxes",
        "features",
    ),
}


class BottomUpFile:
    """The files run to tens of gigabytes, so only each row's place is held."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._places: dict[str, tuple[int, int]] = {}
        offset = 0
        with path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                if line.strip():
                    self._places[_key(line[:300].partition(b"\t")[0].decode("utf-8-sig", "replace"))] = offset, number
                offset += len(line)
        if not self._places:
            raise PhraseboxError(f"{path}: the file is empty")
        first = next(iter(self._places))
        self.has_labels = "labels" in self._cells(first)[1]
        self.feature_width = self._regions(first).features.shape[1]

    def regions(self, photo_id: str) -> LabelledRegions:
        if _key(photo_id) not in self._places:
            raise PhraseboxError(f"{photo_id}: not in {self._path}")
        return self._regions(_key(photo_id))

    def _regions(self, key: str) -> LabelledRegions:
        place, cells = self._cells(key)
        with reading(place):
            count, frame = int(cells["count"]), checked_frame(cells["width"].decode(), cells["height"].decode())
            boxes, features = (_decoded(cells[name], np.float32).reshape(count, -1) for name in ("boxes", "features"))
            labels = (
                _decoded(cells["labels"], np.int64).reshape(count) if "labels" in cells else np.zeros(count, np.int64)
            )
            if not (np.abs(features).max() < np.finfo(np.float16).max and np.isfinite(boxes).all()) or labels.min() < 0:
                raise PhraseboxError("a feature, a box or a label is out of range")
            fractions = (boxes.reshape(count, 4) / np.array(frame * 2, np.float32)).clip(0, 1)
        return LabelledRegions(
            features.astype(np.float16), fractions, labels, labels[:, None], np.ones((count, 1), np.float32)
        )

    def _cells(self, key: str) -> tuple[str, dict[str, bytes]]:
        offset, number = self._places[key]
        with self._path.open("rb") as file:
            file.seek(offset)
            cells = file.readline().rstrip().split(b"\t")
        if len(cells) not in _LAYOUTS:
            raise PhraseboxError(f"{self._path}, line {number}: {len(cells)} columns, where 6 or 10 are expected")
        return f"{self._path}, line {number}", dict(zip(_LAYOUTS[len(cells)], cells, strict=True))


def _key(name: str) -> str:
    """COCO_val2014_000000000009.jpg, 000000000009 and 9 are the same photo."""
    return re.sub(r"^(COCO_[a-z]+\d+_)?0*(?=\d+$)", "", Path(name).stem)


def _decoded(cell: bytes, dtype: type) -> np.ndarray:
    # Python 3 ports of the extractor write the repr of the bytes.
    return np.frombuffer(base64.b64decode(cell.removeprefix(b"b'").removesuffix(b"'"), validate=True), dtype)
