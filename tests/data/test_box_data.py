import json
import shutil

import box_sets
import numpy as np
import pytest
from box_sets import BOXES, SIZE, coco, coco_content, kitti, voc, write_image, write_text, yolo
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import write_scenes

import adaptctl
from adaptctl import InputError
from adaptctl.data.images import open_upright
from adaptctl.data.labelled import LabelledData
from adaptctl.data.settings import BoxDataSettings

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def read(source, **chosen):
    return LabelledData([source]).boxes(BoxDataSettings(**chosen), 0)


def boxes_of(source, **chosen):
    return [[box[:5] for box in sample.objects] for sample in read(source, **chosen).samples]


@pytest.mark.parametrize("write", box_sets.WRITERS)
def test_every_format_gives_the_same_boxes(tmp_path, write):
    manifest = read(write(tmp_path))
    assert [[box[:5] for box in sample.boxes] for sample in manifest.samples] == [BOXES] * 3
    for file in manifest.files(manifest.samples):  # not a mask, nor another camera's image
        assert np.asarray(open_upright(file.path))[10:26, 12:36].min() > 200


@seeded
@given(
    st.sampled_from([coco, voc, yolo, kitti]),
    st.lists(
        st.tuples(
            st.sampled_from(["car", "stop sign", "vélo"]),
            *(st.integers(*bounds) for bounds in ((0, 39), (0, 29), (40, 80), (30, 60))),
        ),
        min_size=1,
        max_size=4,
        unique=True,
    ),
)
def test_any_boxes_survive_any_format(tmp_path_factory, write, boxes):
    assert boxes_of(write(tmp_path_factory.mktemp("set"), 1, boxes)) == [boxes]


@settings(seeded, max_examples=120)
@given(st.sampled_from(box_sets.WRITERS), st.data())
def test_any_damage_is_refused_clearly_or_leaves_sound_boxes(tmp_path_factory, write, data):
    root = write(tmp_path_factory.mktemp("set"), 1)
    file = data.draw(
        st.sampled_from(sorted(f for f in root.rglob("*.*") if f.suffix not in (".png", ".jpg")))
    )
    text = file.read_text()
    start = data.draw(st.integers(0, len(text)))
    filler = data.draw(st.sampled_from(["", "-", "nan", "1e999", '"', "null", "[]", "\n", "9", "<"]))
    file.write_text(text[:start] + filler + text[start + data.draw(st.integers(0, 4)) :])
    try:
        manifest = read(root)
    except InputError as error:
        assert str(root) in str(error)
    else:
        boxes = [box for sample in manifest.samples for box in sample.boxes]
        assert all(0 <= box.x1 < box.x2 <= SIZE[0] and 0 <= box.y1 < box.y2 <= SIZE[1] for box in boxes)


@pytest.mark.parametrize(
    ("name", "images", "boxes", "classes"),
    [
        ("roboflow-coco", 4, 3, 13),
        ("labelstudio-coco", 6, 21, 3),
        ("labelstudio-coco/result.json", 6, 21, 3),
        ("voc", 8, 143, 3),
        ("roboflow-yolo", 8, 183, 1),
        ("roboflow-yolo/data.yaml", 8, 183, 1),
        ("roboflow-yolo/valid", 4, 101, 1),
        ("kitti", 4, 7, 5),
    ],
)
def test_real_exports(cli, shared_data, tmp_path, name, images, boxes, classes):
    found = cli("prepare", shared_data / "exports" / name, "--out", tmp_path / "set", "--json").json
    assert (found["task"], found["images"], found["boxes"]) == ("detection", images, boxes)
    assert len(found["classes"]) == classes
    assert not {"pieces", "DontCare"} & set(found["classes"])


def test_prepare_counts_and_names_what_it_mends(cli, tmp_path):
    faults = [("car", 70, 50, 95, 58), ("car", 90, 5, 99, 9), ("car", 30, 30, 20, 40), ("car", 5, 5, 5, 9)]
    content = coco_content(["0.png", "gone.png"], [*BOXES, BOXES[0], *faults])
    content["images"].append({"id": 0, "file_name": "1.png"})
    root = coco(tmp_path / "data")
    write_text(root / "annotations/boxes.json", "\ufeff" + json.dumps(content))
    found = cli("prepare", root, "--out", tmp_path / "set", "--json").json
    assert (found["images"], found["boxes"], found["empty_images"]) == (2, 3, 1)
    assert found["repairs"] == {
        "annotations without their image, dropped": ["gone.png"],
        "images without an annotation, left out": ["images/2.png"],
        "repeated boxes, dropped": ["images/0.png"],
        "boxes clipped to the image": ["images/0.png"],
        "boxes outside the image, dropped": ["images/0.png"],
        "inverted boxes, dropped": ["images/0.png"],
        "boxes of zero area, dropped": ["images/0.png"],
    }
    assert boxes_of(tmp_path / "set")[0][2] == ("car", 70, 50, 80, 58)
    assert "1 inverted boxes, dropped: images/0.png" in cli("prepare", root, "--out", tmp_path / "b").out


def test_corners_written_as_cocos_width_and_height_are_refused(tmp_path):
    root = coco(tmp_path, 30, [("car", 48, 30, 48 + 64, 30 + 54)])
    with pytest.raises(InputError, match="COCO has x, y, width, height"):
        read(root)


def test_a_size_that_disagrees_with_the_file_needs_the_users_word(tmp_path):
    root = coco(tmp_path, 1, size=(160, 120))
    with pytest.raises(InputError, match="is 160 x 120, and it is 80 x 60"):
        read(root)
    assert boxes_of(root, wrong_size="rescale")[0][0] == ("car", 4, 3, 20, 15)
    assert boxes_of(root, wrong_size="ignore") == [BOXES]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_boxes_drawn_on_the_stored_pixels_turn_with_the_image(tmp_path, orientation):
    root = coco(tmp_path, 1, BOXES[:1])
    write_image(root / "images/0.png", boxes=BOXES[:1], orientation=orientation)
    if orientation < 5:  # the size is the same either way
        with pytest.raises(InputError, match="boxes_as=stored"):
            read(root)
    [[(_, *box)]] = boxes_of(root, boxes_as="stored" if orientation < 5 else "auto")
    white = open_upright(root / "images/0.png").convert("L").point(lambda value: 255 * (value > 200))
    assert tuple(box) == white.getbbox()


def test_boxes_drawn_upright_stay_and_settle_the_unclear_images(tmp_path):
    content = coco_content(["0.jpg", "1.jpg"], BOXES[:1])
    content["images"][0] |= {"width": 60, "height": 80}
    write_text(tmp_path / "a.json", json.dumps(content))
    write_image(tmp_path / "0.jpg", orientation=6)
    write_image(tmp_path / "1.jpg", orientation=3)
    assert boxes_of(tmp_path) == [BOXES[:1]] * 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content["annotations"][0].update(category_id=1), "category_id 1"),
        (lambda content: content["images"][1].update(id=100), "more than one image has the id 100"),
        (lambda content: content["annotations"][0].pop("image_id"), "lacks 'image_id'"),
        (
            lambda content: [one.update(file_name="../../etc/x.png") for one in content["images"]],
            "None of the",
        ),
        (lambda content: content["images"].append({"id": 1, "file_name": "0.png"}), "annotated twice"),
    ],
)
def test_unclear_coco_is_refused(tmp_path, change, cause):
    content = coco_content(["0.png", "1.png"])
    change(content)
    write_text(coco(tmp_path, 2) / "annotations/boxes.json", json.dumps(content))
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


def test_xml_entities_are_refused(tmp_path):
    file = voc(tmp_path, 1) / "VOC2012/Annotations/0.xml"
    file.write_text('<!DOCTYPE a [<!ENTITY e "ha">]>' + file.read_text().replace("car", "&e;"))
    with pytest.raises(InputError, match=r"0\.xml cannot be read"):
        read(tmp_path)


def test_yolo_as_tools_write_it(tmp_path):
    root = yolo(tmp_path)
    write_text(root / "labels/train/0.txt", "\r\n1 0.1 0.1 0.5 0.1 0.3 0.5\r\n\r\n")  # a polygon
    write_text(root / "labels/train/1.txt", "")
    (root / "labels/train/2.txt").unlink()
    write_image(root / "images/val/0.png", boxes=[])
    write_text(root / "labels/val/0.txt", "0 0.5 0.5 1 1 0.93")
    manifest = read(root)
    assert [[box[:5] for box in sample.boxes] for sample in manifest.samples] == [
        [("person", 8, 6, 40, 30)],
        [],
        [],
        [("car", 0, 0, 80, 60)],
    ]
    assert [sample.split for sample in manifest.samples] == ["train"] * 3 + ["held-out"]
    write_text(root / "labels/val/0.txt", "2 0.5 0.5 1 1")
    with pytest.raises(InputError, match="class index 2"):
        read(root)
    (root / "data.yaml").unlink()
    with pytest.raises(InputError, match="no class names"):
        read(root)


def test_crowds_and_dont_care_regions_are_ignored_not_learnt(tmp_path):
    manifest = read(kitti(tmp_path / "k", 1, [BOXES[0], ("DontCare", 1, 2, 9, 9)]))
    assert (manifest.classes, manifest.samples[0].boxes[1]) == (["car"], (None, 1, 2, 9, 9, True))
    manifest = read(box_sets.cityscapes(tmp_path / "c", 1, [BOXES[0], ("cargroup", 1, 2, 9, 9)]))
    assert manifest.samples[0].boxes[1] == ("car", 1, 2, 9, 9, True)


def test_class_maps(cli, tmp_path):
    root = kitti(tmp_path / "data", 2, [("Car", 1, 1, 9, 9), ("Van", 2, 2, 9, 9), ("Tram", 3, 3, 9, 9)])
    options = ("--set", "rename_classes=van:car", "--set", "keep_classes=car")
    found = cli("prepare", root, "--out", tmp_path / "set", *options, "--json").json
    assert (found["classes"], found["boxes"]) == (["car"], 4)
    outcome = cli("prepare", root, "--out", tmp_path / "other", "--set", "keep_classes=Carr")
    assert (outcome.code, "Did you mean 'Car'" in outcome.err) == (2, True)


def test_bdd_by_day(tmp_path):
    assert len(read(box_sets.bdd100k(tmp_path), time_of_day="daytime").samples) == 2


def test_two_formats_in_one_folder_need_a_choice(tmp_path):
    root = coco(yolo(tmp_path))
    with pytest.raises(InputError, match="more than one format"):
        read(root)
    shutil.rmtree(root / "images/train")
    assert boxes_of(root, format="coco") == [BOXES] * 3


def test_class_folders_with_stray_boxes_stay_classes_if_the_profile_says_so(tmp_path):
    root = write_scenes(tmp_path / "data", per_class=2, seed=0)
    image = next(root.rglob("*.png"))
    write_text(image.with_suffix(".txt"), "0 0.5 0.5 0.2 0.2")
    assert adaptctl.prepare(root, tmp_path / "set", profile="digits").task == "classification"


def test_a_rare_class_is_on_both_sides_of_the_split(tmp_path):
    content = coco_content([f"{number}.png" for number in range(40)])
    content["annotations"] = [
        one for one in content["annotations"] if one["category_id"] == 7 or one["image_id"] < 104
    ]
    write_text(coco(tmp_path, 40) / "annotations/boxes.json", json.dumps(content))
    manifest = read(tmp_path)
    people = [
        sum(len(sample.boxes) == 2 for sample in manifest.split(split)) for split in ("train", "held-out")
    ]
    assert people == [3, 1]


def test_a_split_of_only_empty_images_stays_in(tmp_path):
    write_image(coco(tmp_path) / "val/empty.png")
    write_text(tmp_path / "val/boxes.json", json.dumps(coco_content(["empty.png"], [])))
    assert [sample.path for sample in read(tmp_path).split("held-out")] == ["val/empty.png"]
