"""`model.track` on squares whose places are known, with a made-up Scorer that errs as each test says."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest

from phrasebox import PhraseboxError, TrackedFrame, errors
from phrasebox.solving.scorer import Scorer
from phrasebox.tracking.cuts import with_cuts
from phrasebox.values.boxes import iou
from phrasebox.values.instances import Instances
from tests.support.helpers import example
from tests.support.moving import SIDE, film, scene, square_model
from tests.support.videos import write_video

EVERY_FIFTH = {"detections_per_second": 5}  # For tests that say what is seen in which frame.


def tracks_of(frames, phrase=0):
    """By track id, the box in each frame that has one."""
    tracks = {}
    for frame in frames:
        for one in frame.grounding.phrases[phrase].instances:
            tracks.setdefault(one.track_id, {})[frame.index] = one.box
    return tracks


def fits(track, places):
    """The IoU with the square in each frame, and 0 where the track has no box."""
    true_xyxy = np.hstack([places, np.add(places, SIDE)])
    return iou(true_xyxy, np.array([track.get(number, (0, 0, 0, 0)) for number in range(len(places))], float))


class NothingFound(Scorer):
    def instances(self, entities):
        return [Instances.of([]).or_whole_photo() for _ in entities]


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    places = [(20 + 4 * number, 60) for number in range(60)]
    return film(tmp_path_factory.mktemp("walk") / "walk.mp4", ({"red": place} for place in places)), places


def test_every_frame_has_a_result_though_few_are_detected(walk):
    seen = []
    frames = list(square_model(lambda *asked: seen.append(asked[2]) or 0.9).track(walk[0], ["dog"]))
    assert [(frame.index, frame.seconds) for frame in frames] == [(n, pytest.approx(n / 25)) for n in range(60)]
    assert seen == [0, 7, 13, 19, 25, 32, 38, 44, 50, 57, 59]  # The first in each quarter of a second, and the last.
    assert list(tracks := tracks_of(frames)) == [1]
    assert fits(tracks[1], walk[1]).min() > 0.9
    assert frames[-1].counts == {"dog": 1}


@pytest.mark.parametrize("seed", range(4))
def test_things_that_cross_keep_their_ids(seed, tmp_path):
    (top, other_top), speeds = 70 + np.random.default_rng(seed).integers(-6, 7, 2), (4 + seed % 2, 3 + seed // 2)
    red, blue = [(30 + speeds[0] * n, top) for n in range(50)], [(250 - speeds[1] * n, other_top) for n in range(50)]
    video = film(tmp_path / "cross.mp4", ({"red": one, "blue": other} for one, other in zip(red, blue, strict=True)))
    tracks = tracks_of(square_model().track(video, ["dog"]))
    assert len(tracks) == 2
    for places in (red, blue):
        assert max(fits(track, places).min() for track in tracks.values()) > 0.5


def test_a_thing_that_moves_further_than_its_size_between_detections_is_followed_on_its_curve(tmp_path):
    places = [(round(140 + 110 * np.sin(n / 10)), round(70 + 50 * np.sin(n / 6))) for n in range(60)]
    tracks = tracks_of(square_model().track(film(tmp_path / "quick.mp4", ({"red": one} for one in places)), ["dog"]))
    assert list(tracks) == [1]
    assert fits(tracks[1], places).min() > 0.7


def test_a_thing_keeps_its_id_when_the_light_on_it_changes(tmp_path):
    def lit(number):
        pixels, left = scene({"red": (20 + 3 * number, 60)}, number), 20 + 3 * number
        pixels[60 : 60 + SIDE, left : left + SIDE] //= 1 if number < 20 else 2
        return pixels

    video = write_video(tmp_path / "shade.mp4", map(lit, range(40)))
    assert [list(track) for track in tracks_of(square_model().track(video, ["dog"])).values()] == [list(range(40))]


def test_a_track_bridges_missed_detections_and_one_detection_makes_none(walk):
    def score(prompt, _colour, number):
        return 0.9 * (number == 30 if prompt == "cat" else not 15 <= number <= 40)

    frames = list(square_model(score).track(walk[0], ["dog", "cat"], **EVERY_FIFTH))
    assert fits(tracks_of(frames)[1], walk[1]).min() > 0.9
    assert frames[-1].counts == {"dog": 1, "cat": 0}
    assert list(square_model(score).track(walk[0], ["cat"], **EVERY_FIFTH))[-1].counts == {"cat": 0}


def test_a_class_is_settled_over_the_whole_track(walk):
    """It is a cat in its first second, and in every third keyframe after."""

    def score(prompt, _colour, number):
        return 0.6 * (number < 20 or number % 15 == 0) if prompt == "cat" else 0.9 * (number >= 20 and number % 15 > 0)

    frames = list(square_model(score).track(walk[0], ["cat", "dog"], **EVERY_FIFTH))
    assert not tracks_of(frames, 0)
    assert [list(track) for track in tracks_of(frames, 1).values()] == [list(range(60))]
    # Seven keyframes score 0.9 as a dog and six 0.6 as a cat. Each weighs as much as that score.
    assert {frame.grounding.phrases[1].score for frame in frames} == {round(7 * 0.9**2 / (7 * 0.9 + 6 * 0.6), 4)}


def test_a_description_is_settled_over_the_whole_track(tmp_path):
    def score(prompt, colour, number):
        is_mistaken = 10 <= number <= 15
        return 0.9 if prompt == "dog" or (colour == "red") != is_mistaken else 0

    video = film(tmp_path / "two.mp4", ({"red": (20 + 3 * n, 20), "blue": (20 + 3 * n, 110)} for n in range(60)))
    tracks = tracks_of(square_model(score).track(video, ["red dog"]))
    assert list(tracks) == [1]
    assert fits(tracks[1], [(20 + 3 * n, 20) for n in range(60)]).min() > 0.9


def test_a_faint_thing_counts_unless_its_class_is_seen_far_better_and_a_threshold_is_taken_at_its_word(tmp_path):
    video = film(tmp_path / "two.mp4", [{"red": (20, 20), "blue": (200, 110)}] * 15)

    def count(red, **options):
        model = square_model(lambda _prompt, colour, _number: red if colour == "red" else 0.3)
        return list(model.track(video, ["dog"], **options))[-1].counts["dog"]

    assert [count(0.4), count(0.9), count(0.9, threshold=0.25), count(0.4, threshold=0.35)] == [2, 1, 2, 1]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_guess_with_no_score_is_no_track_even_at_a_threshold_of_0(walk, monkeypatch):
    model = square_model()
    monkeypatch.setattr(model, "scorer", lambda _: NothingFound())
    assert list(model.track(walk[0], ["dog"], threshold=0))[-1].counts == {"dog": 0}


def test_a_cut_ends_every_track_and_frees_its_frames(tmp_path):
    seen = []
    shots = (scene({"red": (100, 60)}, number, backdrop=number // 43) for number in range(129))
    frames = square_model(lambda *asked: seen.append(asked[2]) or 0.9).track(
        write_video(tmp_path / "a.mp4", shots), ["dog"]
    )
    first = next(frames)
    assert max(seen) < 86
    tracks = tracks_of([first, *frames])
    assert {key: list(track) for key, track in tracks.items()} == {
        n + 1: list(range(43 * n, 43 * n + 43)) for n in range(3)
    }


def test_cuts_are_told_from_pans_fades_and_repeated_frames():
    def cuts(frames):
        return [number for number, is_cut in with_cuts(enumerate(map(np.asarray, frames))) if is_cut]

    cat, coffee = (example(name).resize((480, 320)) for name in ("cat", "coffee"))
    pan = [coffee.crop((left, 40, left + 320, 280)) for left in range(0, 160, 16)]
    assert cuts([pan[0]] * 5 + pan + [frame for frame in pan[::-1] for _ in range(5)]) == [0]
    assert cuts((np.asarray(cat) * level).astype(np.uint8) for level in np.linspace(1, 0, 25)) == [0]
    assert cuts(pan + [cat] * 3 + [coffee] + pan) == [0, 10, 13, 14]


def test_a_thing_is_hidden_through_misses_and_half_a_second_around_its_track(walk):
    model = square_model(lambda _prompt, _colour, number: 0.9 * (number in (20, 25, 40)))
    frames = list(model.track(walk[0], ["dog"], **EVERY_FIFTH))
    assert list(tracks_of(frames)[1]) == list(range(18, 43))
    for frame, (left, top) in zip(frames, walk[1], strict=True):
        is_grey = (np.asarray(frame.blur())[top : top + SIDE, left : left + SIDE] == 64).all()
        assert is_grey == (8 <= frame.index <= 52), frame.index


def test_a_video_of_one_frame_and_one_with_nothing_in_it(tmp_path):
    (frame,) = square_model().track(film(tmp_path / "still.mp4", [{"red": (10, 10)}]), ["dog"])
    assert frame.grounding.phrases[0].instances[0].track_id == 1
    frames = list(square_model().track(film(tmp_path / "empty.mp4", [{}] * 7), ["dog"]))
    assert [(frame.grounding.phrases[0].box, frame.counts) for frame in frames] == [(None, {"dog": 0})] * 7


def test_a_kept_result_draws_its_own_frame_and_survives_json_and_pickle(walk):
    frame = list(square_model().track(walk[0], ["dog"]))[33]
    assert TrackedFrame.from_dict(json.loads(json.dumps(frame.to_dict()))) == frame
    assert frame.grounding.to_supervision().tracker_id.tolist() == [1]
    drawn, plain = np.asarray(pickle.loads(pickle.dumps(frame)).draw(), int), scene({"red": walk[1][33]}, 33)
    rows, columns = np.nonzero(np.abs(drawn - plain).max(axis=2) > 90)
    assert (columns.min(), rows.max()) == (pytest.approx(152, abs=1), pytest.approx(92, abs=1))
    with pytest.raises(PhraseboxError, match="version 2 needs a newer"):
        TrackedFrame.from_dict(frame.to_dict() | {"format_version": 2})


@pytest.mark.slow
def test_frames_that_wait_for_a_track_take_no_memory(tmp_path):
    def peak(count):
        video = write_video(tmp_path / f"{count}.mp4", [scene({"red": (100, 60)})] * count)
        tracemalloc.start()
        assert sum(1 for _ in square_model().track(video, ["dog"], detections_per_second=2)) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(800) < 1.25 * peak(80)


def test_bad_arguments_are_refused_before_the_first_frame(walk, monkeypatch):
    model = square_model()
    for options, cause in (({"threshold": 2}, "threshold"), ({"detections_per_second": 0}, "detections_per_second")):
        with pytest.raises(PhraseboxError, match=cause):
            model.track(walk[0], ["dog"], **options)
    with pytest.raises(PhraseboxError, match="No such file"):
        model.track("missing.mp4", ["dog"])
    monkeypatch.setitem(errors._EXTRAS, "video", ("not_installed",))
    with pytest.raises(PhraseboxError, match=r"pip install '\.\[video\]'"):
        model.track(walk[0], ["dog"])
