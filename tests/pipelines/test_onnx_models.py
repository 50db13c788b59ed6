"""Wherever a classifier's folder is taken, its exported file is too."""

import json
import shutil

import numpy as np
import onnx
import pytest
from places import SAMPLE
from scenes import TINY_FROZEN

import adaptctl
from adaptctl.tasks.table import open_model


@pytest.fixture(scope="module")
def frozen(stage, source_images):
    """The default profile's path, with its int8 features."""
    return adaptctl.train(source_images, stage / "frozen", settings=TINY_FROZEN).model


@pytest.fixture(scope="module")
def frozen_file(stage, frozen):
    return adaptctl.export_onnx(frozen, stage / "frozen.onnx").file


def stored(folder, *names):
    return [(folder / name).read_bytes() for name in names]


def test_adapting_the_file_is_adapting_the_folder(frozen, frozen_file, site_images, tmp_path):
    from_folder, from_file = (
        adaptctl.adapt(model, site_images, tmp_path / model.name, guard=False)
        for model in (frozen, frozen_file)
    )
    assert from_file.evidence == from_folder.evidence
    assert from_file.evidence["shift"] is not None
    names = (
        "source.safetensors",
        "candidate.safetensors",
        "trunk.onnx",
        "held-out.json",
        "drift.json",
        "settings.json",
    )
    assert stored(from_file.model, *names) == stored(from_folder.model, *names)
    lineage = json.loads((from_file.model / "model.json").read_text())["lineage"]
    assert [step["stage"] for step in lineage] == ["train", "export", "adapt"]
    ids = {
        adaptctl.export_onnx(one.model, tmp_path / "again.onnx", force=True).model_id
        for one in (from_file, from_folder)
    }
    assert len(ids) == 1
    assert adaptctl.validate(from_file.model).accuracy == adaptctl.validate(from_folder.model).accuracy


def test_a_file_whose_trunk_learnt_serves_every_method_and_as_the_deployed_model(
    source_model, site_model, site_onnx, site_images, tmp_path
):
    options = {"method": "shot", "settings": {"steps": 2}}
    results = [
        adaptctl.adapt(one, site_images, tmp_path / one.name, **options) for one in (site_model, site_onnx)
    ]
    assert len({stored(one.model, "candidate.safetensors")[0] for one in results}) == 1
    again = adaptctl.adapt(source_model, site_images, tmp_path / "again", current=site_onnx, **options)
    assert again.deployed == "current"
    assert "new source" not in " ".join(again.reasons)
    assert open_model(again.model).model_id == open_model(site_model).model_id


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_a_rounded_file_is_adapted_as_it_is(precision, source_images, site_images, tmp_path):
    settings = {"steps": 60, "batch_size": 16}
    source = adaptctl.train(
        source_images, tmp_path / "source", profile="rotated-mnist", settings=settings
    ).model
    file = adaptctl.export_onnx(source, tmp_path / "rounded.onnx", **{precision: True}).file
    result = adaptctl.adapt(file, site_images, tmp_path / "site", guard=False)
    scores = adaptctl.validate(result.model, site_images)
    assert scores.source == pytest.approx(adaptctl.validate(file, site_images).headline(), abs=1e-3)
    exported = adaptctl.export_onnx(result.model, tmp_path / "site.onnx").file
    assert adaptctl.validate(exported, site_images).confusion == scores.confusion
    assert adaptctl.adapt(file, source_images, tmp_path / "same").evidence["shift"] < 0.03
    with pytest.raises(adaptctl.InputError, match="only an ONNX graph"):
        adaptctl.adapt(file, site_images, tmp_path / "no", settings={"trainable": "all"})


def test_an_open_set_file_keeps_its_classes(frozen, site_images, tmp_path):
    opened = adaptctl.adapt(frozen, site_images, tmp_path / "open", method="shot-open", guard=False).model
    file = adaptctl.export_onnx(opened, tmp_path / "open.onnx").file
    model = open_model(file)
    assert (model.description.classes, model.description.labels[-1]) == (["bar", "cross", "ring"], "unknown")
    assert model.model_id == open_model(opened).model_id


def test_a_version_1_file_is_adapted_and_answers_as_it_did(tmp_path):
    result = adaptctl.adapt(SAMPLE / "model.onnx", SAMPLE / "images", tmp_path / "site")
    assert result.deployed == "source"
    file = adaptctl.export_onnx(result.model, tmp_path / "site.onnx").file
    [prediction] = adaptctl.OnnxClassifier(file).predict([SAMPLE / "images/ring/0.png"])
    assert (prediction.label, prediction.score) == ("ring", pytest.approx(0.61149, abs=1e-4))


def test_a_changed_file_is_refused_by_adapt_and_taken_by_import(cli, frozen_file, site_images, tmp_path):
    model = onnx.load(frozen_file)
    bias = next(one for one in model.graph.initializer if one.name == "hypothesis.bias")
    bias.raw_data = np.array([90, 0, 0], np.float32).tobytes()
    onnx.save(model, tmp_path / "changed.onnx")
    outcome = cli("adapt", tmp_path / "changed.onnx", site_images, "--out", tmp_path / "site")
    assert (outcome.code, "has been changed" in outcome.err) == (2, True)
    imported = adaptctl.import_model(tmp_path / "changed.onnx", tmp_path / "imported").model
    assert adaptctl.validate(imported, site_images).per_class["bar"].precision == pytest.approx(1 / 3)


def test_what_is_no_classifiers_file_is_named(cli, frozen_file, site_images, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(frozen_file.read_bytes()[:5000])
    for file, cause in (
        (tmp_path / "cut.onnx", "is damaged"),
        (SAMPLE / "detector.onnx", "Give its model folder"),
    ):
        outcome = cli("adapt", file, site_images, "--out", tmp_path / "site")
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.err


def test_the_file_does_not_say_where_its_first_weights_lay(source_images, tmp_path):
    (tmp_path / "secret").mkdir()
    trunk = shutil.copy(SAMPLE / "trunk.safetensors", tmp_path / "secret")
    settings = {"backbone": "lenet", "weights": trunk, "size": 28, "steps": 2, "int8_features": False}
    model = adaptctl.train(source_images, tmp_path / "model", settings=settings).model
    assert b"secret" not in adaptctl.export_onnx(model, tmp_path / "m.onnx").file.read_bytes()
