"""Predictions keep the ids of the user's COCO file, so that pycocotools scores them."""

import json
import shutil

import pytest
from places import SAMPLE
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import adaptctl

DETECTOR = SAMPLE / "detector.onnx"


@pytest.fixture
def truth(tmp_path):
    """The detector's own boxes, under other ids. Scored against them, it has an AP of 1."""
    images = shutil.copytree(SAMPLE / "scenes/images", tmp_path / "set/val2017")
    adaptctl.predict(DETECTOR, images, tmp_path / "own.json")
    content = json.loads((tmp_path / "own.json").read_text()) | {"info": {}}
    for entry in (*content["images"], *content["categories"]):
        entry["id"] = 900 - 7 * entry["id"]
    for box in content["annotations"]:
        box |= {key: 900 - 7 * box[key] for key in ("image_id", "category_id")}
    for category in content["categories"]:
        category["name"] = category["name"].title()
    (file := tmp_path / "set/annotations/instances_val2017.json").parent.mkdir()
    file.write_text(json.dumps(content))
    return file


def ap50(truth, results):
    scoring = COCOeval(known := COCO(truth), known.loadRes(results), "bbox")
    for step in (scoring.evaluate, scoring.accumulate, scoring.summarize):
        step()
    return scoring.stats[1]


@pytest.mark.parametrize("given", ["set", "set/val2017", "set/annotations/instances_val2017.json"])
def test_pycocotools_scores_them(truth, tmp_path, given):
    adaptctl.predict(DETECTOR, tmp_path / given, tmp_path / "p.json")
    assert ap50(truth, json.loads((tmp_path / "p.json").read_text())["annotations"]) == pytest.approx(1)
    for _ in range(2):
        adaptctl.predict(DETECTOR, tmp_path / given, tmp_path / "r.json", format="coco-results", force=True)
    assert ap50(truth, str(tmp_path / "r.json")) == pytest.approx(1)


def test_an_image_that_the_file_lacks_takes_none_of_its_ids(truth, tmp_path):
    (tmp_path / "set/val2017/001.png").rename(tmp_path / "set/val2017/new.png")
    adaptctl.predict(DETECTOR, tmp_path / "set/val2017", tmp_path / "p.json")
    ids = {one["file_name"]: one["id"] for one in json.loads((tmp_path / "p.json").read_text())["images"]}
    assert ids == {"002.png": 886, "003.png": 879, "new.png": 894}


def test_ids_that_clash_or_are_missing_give_no_list_of_results(cli, truth, tmp_path):
    options = ("--out", tmp_path / "r.json", "--format", "coco-results")
    shutil.copytree(tmp_path / "set/val2017", tmp_path / "set/train2017")
    assert "has none" in cli("predict", DETECTOR, tmp_path / "set/train2017", *options).err
    shutil.copy(truth, truth.with_name("instances_train2017.json"))
    outcome = cli("predict", DETECTOR, tmp_path / "set", *options)
    assert (outcome.code, "number the images or classes differently" in outcome.err) == (2, True)
    assert cli("predict", DETECTOR, truth, *options).code == 0
