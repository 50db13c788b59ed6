"""What a release wrote must open in every later one. Never regenerate a sample; add one for a new version."""

import shutil
from pathlib import Path

import pytest

import adaptctl
from adaptctl.data.manifest import Manifest, read_manifest

SAMPLE = Path(__file__).parent / "samples" / "version-1"


def test_a_version_1_model_predicts_as_it_did_and_can_be_worked_on(tmp_path):
    images = SAMPLE / "images"
    model = shutil.copytree(SAMPLE / "model", tmp_path / "model")
    for file in (
        SAMPLE / "model.onnx",
        adaptctl.export_onnx(model, tmp_path / "again.onnx", images=images).file,
    ):
        [prediction] = adaptctl.OnnxClassifier(file).predict([images / "ring/0.png"])
        assert (prediction.label, prediction.score) == ("ring", pytest.approx(0.61149, abs=1e-4))
    assert adaptctl.validate(model, images).source is not None
    assert adaptctl.decide(model, keep_source=True).deployed == "source"
    assert (
        adaptctl.adapt(model, images, tmp_path / "adapted", settings={"epochs": 1}).evidence["shift"]
        is not None
    )


def test_a_version_1_data_set_keeps_its_fingerprint():
    manifest = Manifest.read(SAMPLE / "dataset/dataset.json")
    assert (manifest.classes, manifest.fingerprint[:16]) == (["bar", "cross", "ring"], "6ef8b217240f24ed")


def test_a_version_1_detector_finds_what_it_did_and_can_be_worked_on(tmp_path):
    model, scenes = SAMPLE / "detector", SAMPLE / "scenes"
    again = adaptctl.export_onnx(model, tmp_path / "again.onnx", images=scenes).file
    for file in (SAMPLE / "detector.onnx", again):
        [found] = adaptctl.OnnxDetector(file).detect([scenes / "images/001.png"])
        assert [*found.boxes_xyxy[0], found.scores[0]] == pytest.approx(
            [0.0, 72.179, 22.285, 95.826, 0.374], abs=0.01
        )
    assert adaptctl.validate(model, scenes).source is not None
    assert adaptctl.adapt(model, scenes, tmp_path / "adapted", settings={"steps": 1}).images == 3
    manifest = read_manifest(model / "source-data.json")
    assert (manifest.classes, manifest.fingerprint[:16]) == (["ring", "square"], "c852e4dbf1ff72f1")


def test_a_version_1_pack_still_fits_its_model(tmp_path):
    options = {"method": "adda", "features": SAMPLE / "features.pack", "settings": {"steps": 1}}
    assert (
        adaptctl.adapt(SAMPLE / "model", SAMPLE / "images", tmp_path / "adapted", **options).method == "adda"
    )
