"""The inputs in ../shared/cases, each with the value that its docstring calls right."""

import json
import runpy

import pytest
from scenes import read_rows

from adaptctl.data.manifest import read_manifest

DEER_AND_FOX = {"per_class": {"deer": 2, "fox": 2}}
ONE_EACH = {"per_class": {"deer": 1, "fox": 1}}
PREPARED = {
    "another_cameras_boxes": {
        "images": 3,
        "boxes": 2,
        "repairs": {"annotations without their image, dropped": ["labels/cam2/IMG_0001.txt"]},
    },
    "camera_traps_no_bbox/boxes": {"images": 4, "per_class": {"deer": 2}, "empty_images": 2},
    "camera_traps_no_bbox/species-only/survey.json": {"per_class": {"deer": 2, "empty": 2}, "groups": 2},
    **{f"class_list_with_header/{name}": ONE_EACH for name in ("comment", "header", "numbered")},
    "coco_rotated_box": {"corners": [(95, 10, 105, 90)]},
    "cvat_xml_export": DEER_AND_FOX | {"boxes": 4},
    "ids_without_extension/labels.csv": DEER_AND_FOX,
    "ids_without_extension/other-header.csv": DEER_AND_FOX,
    "masks_beside_annotations/annotations/instances_train2017.json": {
        "paths": [f"train2017/00{n}.jpg" for n in range(3)]
    },
    "one_hot_table/train/_classes.csv": DEER_AND_FOX,
    "one_hot_table": {"train": 4, "held_out": 4},
    "splits_beside_unlabelled": {"classes": ["deer", "fox"], "left_out": {".jpg": 4}},
    **{f"yolo_pose_rows/{name}-points": {"corners": [(30, 30, 70, 70)]} for name in ("two", "three")},
    "yolo_split_lists/data.yaml": {"splits": ["train"] * 10 + ["held-out"] * 5 + ["test"] * 5},
}
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def case(shared_data, tmp_path):
    def make(given):
        name = given.partition("/")[0]
        (tmp_path / name).mkdir()
        runpy.run_path(shared_data.parent / "cases" / f"{name}.py")["make"](tmp_path / name)
        return tmp_path / given

    return make


@pytest.mark.parametrize(("given", "right"), PREPARED.items(), ids=list(PREPARED))
def test_prepare(cli, case, tmp_path, given, right):
    found = cli("prepare", case(given), "--out", tmp_path / "set", "--json").json
    samples = read_manifest(tmp_path / "set/dataset.json").samples
    found["paths"], found["splits"] = zip(*((s.path, s.split) for s in samples), strict=True)
    found["corners"] = [box[1:5] for s in samples for box in getattr(s, "boxes", ())]
    assert json.dumps({key: found[key] for key in right}).replace(".0", "") == json.dumps(right)


def test_a_split_that_was_cut_off(cli, case, tmp_path):
    outcome = cli("prepare", case("coco_split_cut_off"), "--out", tmp_path / "set")
    assert (outcome.code, "train/_annotations.coco.json" in outcome.err) == (2, True)


def test_heic_files_that_hold_no_picture(cli, case, site_onnx, tmp_path):
    data = case("heic_passed_over")
    assert "Left out 3 unreadable" in cli("prepare", data, "--out", tmp_path / "set").err
    assert "3 of 7" in cli("predict", site_onnx, data, "--out", tmp_path / "p.csv", "--max-error-rate", 0).err


def test_videos(cli, case, site_onnx, tmp_path):
    options = ("--every", 10, "--format", "megadetector", "--out", tmp_path / "md.json", "--force")
    cli("predict", site_onnx, case("avi_one_bad_frame"), *options)
    assert [len(one["detections"]) for one in json.loads((tmp_path / "md.json").read_text())["images"]] == [
        6
    ] * 3
    cli("predict", site_onnx, case("megadetector_failed_video"), *options)
    assert [one["frame_rate"] for one in json.loads((tmp_path / "md.json").read_text())["images"]] == [-1, 10]


def test_an_odd_exif_tag(cli, case, site_onnx, tmp_path):
    found = cli("predict", site_onnx, case("exif_odd_tag"), "--out", tmp_path / "p.csv", "--json").json
    assert (found["images"], found["errors"]) == (3, 0)


def test_a_bad_thermal_pixel(cli, case, site_onnx, tmp_path):
    cli("predict", site_onnx, case("thermal_bad_pixel"), "--out", tmp_path / "p.csv")
    clean, *others = read_rows(tmp_path / "p.csv")
    assert [(row["label"], float(row["score"])) for row in others] == [
        (clean["label"], pytest.approx(float(clean["score"]), abs=0.002))
    ] * 3
