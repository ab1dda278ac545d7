"""`track` with real models."""

import subprocess
import sys

import numpy as np
import pytest
import tracking

import phrasebox
from phrasebox.values.tracked_frame import mot_rows
from tests.support.helpers import CUP, example, overlap
from tests.support.videos import read_video, write_video

FACE = (178, 75, 270, 178)  # In the example `astronaut`, from brow to chin.


def test_people_keep_their_ids(model, samples, tmp_path):
    video = tracking.clip(samples / "tracks", tmp_path, "TUD-Campus", 25)
    rows = map(mot_rows, model.track(video, ["person"]))
    idf1, hota, found, true = tracking.scores(samples / "tracks", tmp_path, "TUD-Campus", rows)
    assert idf1 >= 65 and hota >= 48 and abs(found - true) <= 3


@pytest.mark.weights
def test_a_face_is_hidden_in_every_frame_while_the_camera_shakes(cli, tmp_path):
    corners = np.random.default_rng(0).integers(-8, 9, (11, 2)).cumsum(axis=0) + np.array([60, 30])
    frames = (example("astronaut").crop((left, top, left + 384, top + 320)) for left, top in corners)
    video = write_video(tmp_path / "in.mp4", frames)
    done = cli("track", video, "face", "--blur", tmp_path / "out.mp4", "--speed", "fast")
    assert done.stdout.split()[-2:] == ["face", "1"]
    for (_, pixels), corner in zip(read_video(tmp_path / "out.mp4"), corners, strict=True):
        left, top, right, bottom = FACE - np.tile(corner, 2)
        assert np.abs(pixels[top:bottom, left:right].astype(int) - 64).max() < 10


@pytest.mark.weights
def test_a_thing_is_followed_by_an_example_in_one_of_the_videos_frames(tmp_path):
    video = write_video(tmp_path / "in.mp4", (example("coffee").crop((4 * n, 0, 520 + 4 * n, 400)) for n in range(8)))
    shown = phrasebox.ObjectClass("mine", examples=[(f"{video}#t=0", CUP)])
    for frame in phrasebox.load(speed="fast").track(video, [shown]):
        best = frame.grounding.phrases[0].instances[0]
        assert best.track_id == 1 and overlap(best.box, np.subtract(CUP, [4 * frame.index, 0] * 2)) > 0.7


@pytest.mark.slow
def test_a_server_without_libgl_is_told_how_to_get_opencv(tmp_path):
    (tmp_path / "cv2.py").write_text('raise ImportError("libGL.so.1: cannot open shared object file", name="cv2")')
    code = "import phrasebox; phrasebox.Model(encoder=None, scorer=None, finder=None).track('in.mp4', ['dog'])"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "SetupError: OpenCV cannot be loaded (libGL" in done.stderr and "opencv-python-headless" in done.stderr
