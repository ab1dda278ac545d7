import logging
import os
import re
from dataclasses import replace

import av
import numpy as np
import pytest

from phrasebox.errors import PhraseboxError
from phrasebox.values.photo import open_photo
from phrasebox.video.names import clock_time, frame_name, moment_of
from phrasebox.video.reading import Video
from phrasebox.video.writing import writing
from tests.support.videos import write_video

COUNT = 60


def numbered(count=COUNT, size=(96, 64)):
    """Frame n has n in binary across its top, in six blocks, above noise that gives each packet some bytes."""
    width, height = size
    for number in range(count):
        pixels = np.random.default_rng(number).integers(100, 156, (height, width, 3), np.uint8)
        pixels[:32, :96] = np.repeat(255 * (number >> np.arange(6) & 1), 16)[:, None]
        yield pixels


def number_of(image):
    return int((np.asarray(image)[16, 8:96:16, 1] > 127) @ 2 ** np.arange(6))


FILES = {
    "plain.mp4": {"options": {"g": "10"}},
    "sound.mov": {"sound": "aac"},
    "sound.mkv": {"sound": "aac", "options": {"g": "10"}},
    "ten-bit.mp4": {"codec": "libx265", "pix_fmt": "yuv420p10le", "options": {"g": "20"}},
    "web.webm": {"codec": "libvpx-vp9", "sound": "libopus", "options": {"deadline": "realtime", "g": "10"}},
    "old.avi": {"codec": "mpeg4"},
    "camcorder.mts": {"options": {"g": "10"}},
}


@pytest.mark.parametrize("name", FILES)
def test_every_frame_comes_in_order_and_can_be_found_by_its_time(name, tmp_path, caplog):
    video = Video(write_video(tmp_path / name, numbered(), **FILES[name]))
    frames = [(frame.seconds, number_of(frame.image())) for frame in video.frames()]
    assert frames == [(pytest.approx(number / 25, abs=1e-3), number) for number in range(COUNT)]
    assert video.times(0.5) == [0, 0.52, 1, 1.52, 2]
    for number in np.random.default_rng(0).integers(COUNT, size=12).tolist() + list(range(COUNT)):
        assert number_of(video.image_at(number / 25 + 0.03 * (number % 2))) == number
    with pytest.raises(PhraseboxError, match=r"has no frame at 0:09\.0; it ends at 0:02\.4"):
        video.image_at(9)
    assert not caplog.records


def test_a_variable_frame_rate_keeps_its_times(tmp_path):
    times = np.cumsum([0, *np.random.default_rng(0).choice([0.017, 0.04, 0.3], 19)]).round(3)
    video = Video(write_video(tmp_path / "screen.mp4", numbered(20), times=times))
    assert [frame.seconds for frame in video.frames()] == pytest.approx(times)
    assert video.times(0.001) == pytest.approx(times)
    assert [number_of(open_photo(frame_name(video.path, time)).decode()) for time in times] == list(range(20))


@pytest.mark.slow
def test_hdr_gets_its_colours_back(tmp_path):
    """Red, green and blue of BT.709 at half of SDR's white, stored as a phone does: BT.2020 primaries, and HLG."""
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    displayed = 0.5 * 0.203 * to_bt2020.T  # As shares of 1,000 nits.
    light = displayed * (displayed @ [0.2627, 0.6780, 0.0593])[:, None] ** (-0.2 / 1.2)
    hlg = np.where(light <= 1 / 12, np.sqrt(3 * light), 0.17883 * np.log(np.abs(12 * light - 0.28467)) + 0.55991)
    stored = av.VideoFrame.from_ndarray((255 * hlg).astype(np.uint8)[None].repeat(64, 0).repeat(32, 1), "rgb24")
    stored.pts = 0
    tags = {"color_trc": "arib-std-b67", "color_primaries": "bt2020", "colorspace": "bt2020nc"}
    with av.open(str(tmp_path / "hdr.mov"), "w") as file:
        stream = file.add_stream("libx265", 25, options=tags | {"x265-params": "log-level=none:bframes=0"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = 96, 64, "yuv420p10le"
        file.mux(stream.encode(stored.reformat(format="yuv420p10le", dst_colorspace="BT2020")) + stream.encode())
    shown = np.asarray(Video(tmp_path / "hdr.mov").image_at(0))[32, 16::32].astype(float)
    linear = (shown / 255) ** 2.4
    assert linear / linear.max(axis=1, keepdims=True) == pytest.approx(np.eye(3), abs=0.05)  # As stored, 0.33 off.
    assert linear.max(axis=1) == pytest.approx([0.5] * 3, abs=0.15)


def test_a_frames_digest_is_that_of_its_decoded_pixels(tmp_path):
    first = write_video(tmp_path / "a.mp4", numbered(3, (98, 66)))
    with av.open(str(first)) as old, av.open(str(tmp_path / "b.mkv"), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in (one for one in old.demux() if one.size):
            packet.stream = stream
            new.mux(packet)
    digests = [open_photo(tmp_path / name).image_digest for name in ("a.mp4#t=0.04", "b.mkv#t=0.05", "a.mp4#t=0")]
    assert digests[0] == digests[1] != digests[2]


def test_a_time_that_is_given_twice_shifts_no_other(tmp_path):
    with (
        av.open(str(write_video(tmp_path / "a.mkv", numbered(5), options={"bf": "0"}))) as old,
        av.open(str(tmp_path / "b.mkv"), "w") as new,
    ):
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet, milliseconds in zip(old.demux(), (0, 40, 40, 120, 160), strict=False):
            packet.stream, packet.pts, packet.dts = stream, milliseconds, milliseconds
            new.mux(packet)
    assert [frame.seconds for frame in Video(tmp_path / "b.mkv").frames()] == pytest.approx(
        [0, 0.04, 0.041, 0.12, 0.16]
    )


def test_time_goes_on_through_joined_recordings(tmp_path):
    part = write_video(tmp_path / "part.mts", numbered(10)).read_bytes()
    (tmp_path / "joined.mts").write_bytes(part * 2)
    assert [frame.seconds for frame in Video(tmp_path / "joined.mts").frames()] == pytest.approx(np.arange(20) / 25)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_frames_are_upright(turns, mirrored, tmp_path):
    upright = next(iter(list(numbered(12, (97, 65)))[11:]))
    stored = np.rot90(upright[:, ::-1] if mirrored else upright, -turns).copy()
    video = Video(write_video(tmp_path / "phone.mov", [stored], rotation=90 * turns, mirrored=mirrored))
    assert (video.width, video.height) == (97, 65)
    assert np.abs(np.asarray(video.image_at(0), float) - upright).mean() < 12


@pytest.mark.parametrize(
    ("name", "options"), [("cut.mkv", {}), ("cut.avi", {}), ("cut.mp4", {"movflags": "faststart"})]
)
def test_a_cut_off_file_gives_its_frames_and_says_where_it_stops(name, options, tmp_path, caplog):
    path = write_video(tmp_path / name, numbered(), container_options=options, options={"bf": "0"})
    with av.open(str(path)) as file:
        torn = list(file.demux(video=0))[30]
    path.write_bytes(path.read_bytes()[: torn.pos + torn.size // 2])
    with caplog.at_level(logging.WARNING):
        assert [number_of(frame.image()) for frame in Video(path).frames()] == list(range(30))
    assert "stops at 0:01.2 of 0:02.4" in caplog.text
    assert Video(path).times(0.04)[-1] == 1.16


def test_whole_sound_does_not_hide_that_an_mp4_has_lost_its_later_frames(tmp_path, caplog):
    path = write_video(tmp_path / "a.mp4", numbered(), sound="aac", options={"bf": "0"})
    content = bytearray(path.read_bytes())
    size_of_frame_30 = content.rindex(b"stsz", 0, content.rindex(b"soun")) + 16 + 4 * 30
    content[size_of_frame_30 : size_of_frame_30 + 4] = b"\x7f\xff\xff\xff"
    path.write_bytes(content)
    assert [number_of(frame.image()) for frame in Video(path).frames()] == list(range(30))
    assert "stops at 0:01.2 of 0:02.4" in caplog.text


def test_sound_that_outlasts_the_pictures_is_no_damage(tmp_path, caplog):
    path = write_video(tmp_path / "a.mp4", numbered(), sound="aac", times=np.arange(COUNT) / 100)
    assert len(list(Video(path).frames())) == COUNT and not caplog.records


def test_frames_that_are_microseconds_apart_are_all_copied(tmp_path):
    with writing(tmp_path / "out.mp4", video := Video(write_video(tmp_path / "a.mp4", numbered(4)))) as writer:
        for frame in video.frames():
            writer.write(replace(frame, seconds=frame.seconds / 1e5), frame.image())
    assert [number_of(frame.image()) for frame in Video(tmp_path / "out.mp4").frames()] == [0, 1, 2, 3]


def test_sound_of_no_channels_is_left_out_of_a_copy(tmp_path):
    path = write_video(tmp_path / "a.mkv", numbered(2), sound="pcm_s16be")
    path.write_bytes(path.read_bytes().replace(b"\x9f\x81\x01", b"\x9f\x81\x00", 1))  # Matroska's Channels.
    with writing(tmp_path / "out.mp4", video := Video(path)) as writer:
        for frame in video.frames():
            writer.write(frame, frame.image())
    assert [number_of(frame.image()) for frame in Video(tmp_path / "out.mp4").frames()] == [0, 1]


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.mov", "libx265")])
def test_damage_in_the_middle_costs_only_the_frames_there(name, codec, tmp_path, caplog):
    clusters = {"cluster_time_limit": "300"} if name == "a.mkv" else {}
    path = write_video(
        tmp_path / name, numbered(), codec=codec, options={"g": "10", "bf": "0"}, container_options=clusters
    )
    with av.open(str(path)) as file:
        lost = list(file.demux(video=0))[25]
    content = bytearray(path.read_bytes())
    content[lost.pos - 4 : lost.pos + lost.size] = bytes(lost.size + 4)
    path.write_bytes(content)
    numbers = [number_of(frame.image()) for frame in Video(path).frames()]
    assert numbers[:24] == list(range(24)) and numbers[-20:] == list(range(40, COUNT)) and len(numbers) < COUNT
    assert re.search(r"is damaged.* about 0:0(0\.9|1\.0)", caplog.text)


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile real.mts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.mts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
def test_a_playlist_is_not_followed(playlist, name, tmp_path):
    write_video(tmp_path / "real.mts", numbered(5))
    (tmp_path / name).write_text(playlist)
    with pytest.raises(PhraseboxError, match="not a video in a known format"):
        Video(tmp_path / name)


def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path):
    whole = write_video(tmp_path / "whole.mp4", numbered(5)).read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "empty.mp4").touch()
    for name, cause in {
        "cut.mp4": "index is missing",
        "empty.mp4": "empty",
        "no.mp4": "No such",
        "": "not a file",
    }.items():
        with pytest.raises(PhraseboxError, match=cause):
            Video(tmp_path / name)
    with pytest.raises(PhraseboxError, match="not fetched"):
        Video(f"file://{tmp_path}/whole.mp4")
    with pytest.raises(PhraseboxError, match="is a video; use `track`"):
        open_photo(tmp_path / "whole.mp4")


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    path = write_video(tmp_path / "old.avi", numbered(3), codec="mpeg4", metadata={"title": "Caf? terrace"})
    path.write_bytes(path.read_bytes().replace(b"Caf?", "Café".encode("latin-1")))
    assert len(list(Video(path).frames())) == 3


@pytest.mark.parametrize("name", ["concat:a|b.mp4", "pipe:0", "%03d é?#.mp4", os.fsdecode(b"caf\xe9.mp4")])
def test_a_name_is_never_taken_for_a_protocol_or_a_pattern(name, tmp_path, monkeypatch):
    write_video(tmp_path / "a.mp4", numbered(3)).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert len(list(Video(name).frames())) == 3


def test_names_of_frames():
    assert [frame_name("a/b.MOV", time) for time in (0, 10, 1.5004)] == ["a/b.MOV#t=0", "a/b.MOV#t=10", "a/b.MOV#t=1.5"]
    assert moment_of("a#t=1/b.MOV#t=1.5") == ("a#t=1/b.MOV", 1.5)
    assert [moment_of(name) for name in ("a.jpg#t=1", "a.mp4", "a.mp4#t=-1", "a.mp4#t=1.jpg")] == [None] * 4
    assert list(map(clock_time, (0, 59.96, 3725.2))) == ["0:00.0", "1:00.0", "1:02:05.2"]
