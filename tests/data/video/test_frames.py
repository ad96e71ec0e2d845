import cv2
import numpy as np
import pytest
from made_up_videos import turn_clip, write_clip
from PIL import Image

from fewlabel.api.inputs import samples_of
from fewlabel.data.images.decode import decode
from fewlabel.data.read import read_dataset
from fewlabel.data.read_options import ReadOptions
from fewlabel.data.video.frames import read_frames
from fewlabel.data.video.stills import save_stills
from fewlabel.data.video.writer import write_video


def scene(seed, size=(96, 64)):
    blocks = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.BILINEAR)


def distance(a, b):
    return abs(np.asarray(a, float) - np.asarray(b, float)).mean()


def read_by_opencv(path):
    capture, frames = cv2.VideoCapture(str(path)), []
    while (read := capture.read())[0]:
        frames.append(read[1][..., ::-1])
    return frames, capture.get(cv2.CAP_PROP_FPS)


@pytest.mark.parametrize(
    "name, codec, colorspace",
    [
        ("a.mp4", "h264", None),
        ("영상: 1.MOV", "h264", "ITU709"),
        ("a.avi", "mpeg4", None),
        ("a.mkv", "h264", None),
        ("a.webm", "libvpx-vp9", None),
    ],
)
def test_frames_come_in_order_with_their_times_and_colours(tmp_path, name, codec, colorspace):
    scenes = [scene(seed) for seed in range(7)]
    clip = write_clip(tmp_path / name, scenes, 10, codec, colorspace)
    frames = list(read_frames(clip, every=3))
    assert [(frame.index, frame.seconds) for frame in frames] == [(0, 0), (3, 0.3), (6, 0.6)]
    for frame in frames:
        assert distance(decode(frame).image, scenes[frame.index]) < 4
        assert decode(frame.without_pixels()).image == decode(frame).image


def test_a_phones_video_is_turned_upright_as_opencv_does(tmp_path):
    turn_clip(clip := write_clip(tmp_path / "a.mp4", [scene(0)]))
    (frame,) = read_frames(clip)
    assert distance(decode(frame).image, read_by_opencv(clip)[0][0]) < 3
    reduced = decode(frame, at_least=(32, 48))
    assert (reduced.size, reduced.image.size) == ((64, 96), (32, 48))


@pytest.mark.parametrize(
    "content", [b"", b"no video" * 99, b"ffconcat version 1.0\nfile other.mp4\n"]
)
def test_what_is_no_video_gives_one_error(tmp_path, content):
    write_clip(tmp_path / "other.mp4", [scene(0)])
    (tmp_path / "a.mp4").write_bytes(content)
    (frame,) = read_frames(tmp_path / "a.mp4")
    assert "not a known video format" in frame.error


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_a_written_video_plays_in_opencv(tmp_path, suffix):
    scenes = [scene(seed, (95, 63)) for seed in range(5)]
    write_video(tmp_path / f"a{suffix}", [(i / 25, one) for i, one in enumerate(scenes)], 25)
    frames, rate = read_by_opencv(tmp_path / f"a{suffix}")
    assert rate == pytest.approx(25)
    for frame, one in zip(frames, scenes, strict=True):
        assert distance(frame, one.resize((96, 64))) < 8


def test_a_pool_takes_new_scenes_and_small_changes_but_no_repeats(tmp_path):
    visited = scene(0)
    visited.paste((255, 255, 255), (40, 30, 46, 36))
    clip = write_clip(tmp_path / "a.mp4", [scene(0)] * 10 + [visited] * 10 + [scene(1), scene(2)])
    assert [int(path.stem[-6:]) for path in save_stills(clip)] == [0, 10, 20, 21]


def test_the_frames_of_one_video_are_one_group_in_a_pool_and_once_labeled(tmp_path):
    for seed, camera in enumerate(("north", "south")):
        write_clip(tmp_path / "clips" / camera / "a.mp4", [scene(seed), scene(seed + 5)])
    pool = samples_of(tmp_path / "clips", frames_folder=tmp_path / "data" / "fox")
    labeled = read_dataset([tmp_path / "data"]).labeled
    assert pool[0].group == pool[1].group != pool[2].group == pool[3].group
    assert {s.source: s.group for s in labeled} == {s.source: s.group for s in pool}
    ungrouped = read_dataset([tmp_path / "data"], ReadOptions(group="none")).labeled
    assert {sample.group for sample in ungrouped} == {None}
