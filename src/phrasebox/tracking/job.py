"""Follow things through a video: decode, detect on keyframes, associate, and give each frame its result."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from phrasebox.progress import progress
from phrasebox.solving.scorer import Scorer
from phrasebox.sqlite import naming_faults
from phrasebox.tracking.backlog import Backlog, SettledFrame, Sighting
from phrasebox.tracking.keyframes import intervals
from phrasebox.tracking.shot import Shot
from phrasebox.tracking.targets import Targets
from phrasebox.values.boxes import Box, as_box
from phrasebox.values.grounding import Grounding, Phrase, as_scored_boxes, box_around
from phrasebox.values.instances import Instances
from phrasebox.values.photo import Photo, StoredFrame
from phrasebox.values.tracked_frame import TrackedFrame
from phrasebox.video.reading import Video

OpenScorer = Callable[[Photo], tuple[Scorer, Sequence[float] | None]]
"""For a keyframe, its Scorer and, if things are to be hidden, each class's least score that is."""
Unchecked = Sequence[tuple[str, ...]]
"""For each class, the words that the Scorer passed over."""
_MARGIN = 0.1
"""Of a box's side, by which what hides it is wider on each side. Between keyframes its place is only an estimate."""


def track_video(
    path: str | PathLike[str],
    targets: Targets,
    open_scorer: OpenScorer,
    keyframes_per_second: float,
    model: str = "",
    detector: str | None = None,
) -> Iterator[TrackedFrame]:
    """A bad file is refused at once, and not at the first frame. `model` and `detector` are names for the results."""
    video, query = Video(path), targets.query
    phrases = tuple(
        Phrase(query.caption[slice(*one.span)], one.span, one.type, 0.0, 0.0, None, (), class_id=one.category.id)
        for one in query.entities
    )
    blank = Grounding(model, video.width, video.height, query.caption, query.main, phrases, (), detector=detector)
    return _results(_settled(video, targets, open_scorer, keyframes_per_second), video, blank)


def _settled(
    video: Video, targets: Targets, open_scorer: OpenScorer, keyframes_per_second: float
) -> Iterator[tuple[SettledFrame, Unchecked]]:
    """Each frame, as soon as all the tracks in it have ended."""
    size, keys, shot = (video.width, video.height), itertools.count(), None
    with (
        naming_faults(Path("the temporary file of the tracks")),
        closing(Backlog()) as backlog,
        closing(video.frames()) as frames,
        progress(None, "Tracking", unit="frame", total=video.frame_count) as bar,
    ):
        for interval in intervals(frames, size, keyframes_per_second):
            scorer, hidden_from = open_scorer(Photo(str(video.path), *size, interval.keyframe))
            shot = shot or Shot(targets, backlog, keys, keyframes_per_second)
            shot.update(interval.thumbnails, targets.detect(scorer, hidden_from))
            bar.update(len(interval.thumbnails))
            if interval.ends_shot:
                shot.end()
                shot = None
            unchecked = list(map(scorer.unchecked, targets.entities))
            yield from ((frame, unchecked) for frame in backlog.take(shot.first_open if shot else math.inf))


def _results(
    settled: Iterator[tuple[SettledFrame, Unchecked]], video: Video, blank: Grounding
) -> Iterator[TrackedFrame]:
    """`blank` is the result of a frame with nothing in it."""
    size, counts = (video.width, video.height), dict.fromkeys((phrase.text for phrase in blank.phrases), 0)
    for (number, seconds, sightings), unchecked in settled:
        for index in (index for one in sightings if one.is_first for index in one.scores):
            counts[blank.phrases[index].text] += 1
        phrases = tuple(
            _with_instances(replace(phrase, unchecked=unchecked[index]), index, sightings, size)
            for index, phrase in enumerate(blank.phrases)
        )
        result = replace(blank, phrases=phrases, _photo=StoredFrame(video, seconds))
        hidden_boxes = tuple(_hidden_box(one, size) for one in sightings)
        yield TrackedFrame(number, round(seconds, 6), result, dict(counts), hidden_boxes)


def _with_instances(phrase: Phrase, index: int, sightings: Sequence[Sighting], size: tuple[int, int]) -> Phrase:
    """The phrase of the class with that index. `size` is the frame's (width, height)."""
    own = sorted((one for one in sightings if index in one.scores), key=lambda one: -one.scores[index])
    if not own:
        return phrase
    found = Instances.of([one.box_xyxy for one in own], [one.scores[index] for one in own]).scaled(*size)
    instances = tuple(replace(box, track_id=one.track_id) for box, one in zip(as_scored_boxes(found), own, strict=True))
    best = instances[0].score
    return replace(phrase, presence=best, score=best, box=box_around(instances), instances=instances)


def _hidden_box(sighting: Sighting, size: tuple[int, int]) -> Box:
    margins = _MARGIN * (sighting.bounds_xyxy[2:] - sighting.bounds_xyxy[:2])
    return as_box(((sighting.bounds_xyxy + np.concatenate([-margins, margins])).clip(0, 1) * np.tile(size, 2)).round(1))
