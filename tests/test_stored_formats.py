"""What a release wrote must open in every later one. Never regenerate a sample; add one for a new version."""

import shutil
from pathlib import Path

import pytest

import adaptctl
from adaptctl.data.manifest import Manifest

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
