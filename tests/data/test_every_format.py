"""One random data set, written in every format, is read back the same."""

import hashlib
import io
import random
from functools import cache

import format_writers
import pytest
from format_writers import HEIGHT, OF_BOXES, OF_CLASSES, WIDTH, Folder, Scene
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

import adaptctl
from adaptctl.data.formats.recognition import FORMATS
from adaptctl.data.manifest import read_manifest

WRITERS = OF_BOXES | OF_CLASSES
CITY_CLASSES = ["car", "person", "train"]  # Cityscapes has no others, and `train` is also a split's name
CAMERAS = ["cam1", "cam2", "cam 10", "north", "Süd", "a.b", *(f"trap_{number}" for number in range(8))]
seeded = settings(max_examples=12, derandomize=True, deadline=None, database=None)


@cache
def pixels(number):
    Image.new("RGB", (WIDTH, HEIGHT), (number, 90, 160)).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def put_image(file, scene):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(pixels(scene.number))


def random_scenes(draw, classes):
    names = [(camera, stem) for camera in CAMERAS for stem in ("IMG_0001", "7", "x.rf.1f")]
    scenes = []
    for number, (camera, stem) in enumerate(draw.sample(names, draw.randint(6, len(names)))):
        split = ["train", "held-out"][number % 2] if number < 4 else draw.choice(list(format_writers.SPLITS))
        corners = [(0, 39), (0, 29), (40, WIDTH), (30, HEIGHT)]
        boxes = {
            (draw.choice(classes), *(draw.randint(*bounds) for bounds in corners))
            for _ in range(draw.randint(number < 2, 3))
        }
        label = classes[number // 2] if number < 4 else draw.choice(classes)
        scenes.append(Scene(number, camera, stem, split, label, sorted(boxes)))
    return scenes


def read_back(data, out):
    result = adaptctl.prepare(data, out)
    samples = read_manifest(out / "dataset.json").samples
    found = {
        s.digest: (s.split, s.label if result.task == "classification" else [box[:5] for box in s.boxes])
        for s in samples
    }
    assert len(found) == len(samples)
    return result, found


def as_written(scenes, write):
    return {
        hashlib.sha256(pixels(s.number)).hexdigest(): (s.split, s.label if write in OF_CLASSES else s.boxes)
        for s in scenes
        if not (write is format_writers.cityscapes and s.split == "test")  # its test labels are withheld
    }


def test_every_format_has_a_writer():
    assert set(WRITERS.values()) == {*FORMATS, "folders"}


@pytest.mark.parametrize("write", WRITERS)
@seeded
@example(seed=116)  # a split without a box
@example(seed=629303523)
@given(seed=st.integers(0, 2**32))
def test_the_same_images_labels_boxes_and_splits_come_back(tmp_path_factory, write, seed):
    draw, folder = random.Random(seed), tmp_path_factory.mktemp("set")
    any_classes = draw.sample(["deer", "stop sign", "vélo", "R&D", "train", "test tube"], 3)
    scenes = random_scenes(draw, CITY_CLASSES if write is format_writers.cityscapes else any_classes)
    data = write(Folder(folder / "data", put_image), scenes) or folder / "data"
    result, found = read_back(data, folder / "out")
    assert (result.format, found) == (WRITERS[write], as_written(scenes, write))
    assert (result.train, result.split_by != []) == (sum(s.split == "train" for s in scenes), True)


@pytest.mark.parametrize("write", WRITERS)
@seeded
@given(seed=st.integers(0, 2**32))
def test_whatever_images_are_gone_no_other_takes_their_labels(tmp_path_factory, write, seed):
    draw, folder = random.Random(seed), tmp_path_factory.mktemp("set")
    scenes, camera = random_scenes(draw, CITY_CLASSES), draw.choice(CAMERAS)
    left = scenes[:4] + [s for s in scenes[4:] if s.camera != camera and draw.random() < 0.6]
    out = Folder(folder / "data", lambda file, scene: put_image(file, scene) if scene in left else None)
    assert read_back(write(out, scenes) or out.root, folder / "out")[1] == as_written(left, write)


@pytest.mark.parametrize("write", [one for one in WRITERS if one is not format_writers.class_folders])
@seeded
@example(seed=48)
@example(seed=3579067)
@given(seed=st.integers(0, 2**32))
def test_a_file_that_is_cut_off_never_sends_an_image_to_training(tmp_path_factory, write, seed):
    draw, folder = random.Random(seed), tmp_path_factory.mktemp("set")
    scenes, out = random_scenes(draw, CITY_CLASSES), Folder(folder / "data", put_image)
    data = write(out, scenes) or out.root
    file = draw.choice(sorted(one for one in out.root.rglob("*.*") if one.is_file() and one.suffix != ".png"))
    whole = file.read_bytes()
    file.write_bytes(whole[: draw.choice([0, draw.randrange(len(whole) + 1)])])
    try:
        _, found = read_back(data, folder / "out")
    except adaptctl.InputError as error:
        assert str(out.root) in str(error) or "split column" in str(error)
    else:
        truth = as_written(scenes, write)
        assert all(truth[digest][0] == "train" for digest, (split, _) in found.items() if split == "train")
