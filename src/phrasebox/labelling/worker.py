"""The work on one photo, which is the same in this process and on a Ray worker."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from phrasebox.datasets.labels import Record
from phrasebox.errors import PhraseboxError, SetupError, check_choice
from phrasebox.grounders.loading import fingerprint, load_pipeline
from phrasebox.runtime.session import Compute
from phrasebox.values.classes import ObjectClass
from phrasebox.values.photo import Photo
from phrasebox.values.phrase_graph import Span
from phrasebox.values.scene import Regions
from phrasebox.vision.ahead import ahead, decode
from phrasebox.vision.owlvit import SPEEDS


@dataclass(frozen=True)
class Settings:
    model: str
    speed: str
    device: str
    threads: int | None
    phrases: Path | None
    threshold: float | None
    classes: tuple[ObjectClass, ...]
    tile: bool

    def identity(self) -> dict[str, Any]:
        """All that can change a result."""
        check_choice("speed", self.speed, SPEEDS)
        return {
            "phrasebox version": version("phrasebox"),
            "model": fingerprint(self.model),
            "speed": self.speed,
            "device": Compute.choose(self.device, self.threads).provider,
            "phrases": self.phrases and fingerprint(self.phrases),
            "threshold": self.threshold,
            "classes": json.loads(json.dumps([asdict(kind) for kind in self.classes])),
            "tile": self.tile,
        }


@dataclass(frozen=True)
class Question:
    key: str
    image: str
    caption: str
    spans: list[Span] | None


@dataclass(frozen=True)
class Task:
    photo: str
    questions: list[Question]


@dataclass(frozen=True)
class Answer:
    key: str
    line: str | None = None
    """Of our JSONL."""
    fault: str | None = None


class Worker:
    def __init__(self, settings: Settings) -> None:
        compute = Compute.choose(settings.device, settings.threads)
        self._settings = settings
        self._pipeline = load_pipeline(settings.model, settings.speed, compute, settings.phrases)
        if settings.classes:
            self._pipeline.detector.check_source()

    def answers(self, tasks: Iterable[Task]) -> Iterator[list[Answer]]:
        """Those of each photo in turn."""
        source = self._pipeline.grounder.source
        for task, prepared in ahead(tasks, lambda task: decode(task.photo, source)):
            try:
                decoded = prepared.result()
            except PhraseboxError as error:
                yield [Answer(question.key, fault=str(error)) for question in task.questions]
                continue
            regions = source.encode(decoded.resized)
            yield self._answer(decoded.photo, regions, task.questions)

    def _answer(self, photo: Photo, regions: Regions, questions: list[Question]) -> list[Answer]:
        settings, pipeline = self._settings, self._pipeline
        answers = []
        for question in questions:
            try:
                if settings.classes:
                    result = pipeline.detect(photo, regions, settings.classes, settings.threshold, settings.tile)
                else:
                    graph = pipeline.parse(question.caption, question.spans)
                    result = pipeline.ground(photo, regions, graph, settings.threshold, None)
                answers.append(Answer(question.key, json.dumps(Record(question.image, result).to_dict())))
            except SetupError:
                raise  # No fault of the row's, and every other row would meet it too.
            except PhraseboxError as error:
                answers.append(Answer(question.key, fault=str(error)))
        return answers
