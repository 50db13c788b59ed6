"""A classifier's ONNX file."""

import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

import adaptctl
from adaptctl.data.images import load_pixels
from adaptctl.export.heads import add_head
from adaptctl.export.trunks import trunk_graph
from adaptctl.models.weights import classifier_of
from adaptctl.tasks.table import open_model


def test_the_file_describes_itself_without_local_paths(site_onnx, site_images, stage):
    onnx.checker.check_model(site_onnx)
    assert str(stage).encode() not in site_onnx.read_bytes()
    assert b"site-packages" not in site_onnx.read_bytes()
    session = onnxruntime.InferenceSession(site_onnx, providers=["CPUExecutionProvider"])
    facts = json.loads(session.get_modelmeta().custom_metadata_map["adaptctl"])
    assert [step["stage"] for step in facts["lineage"]] == ["train", "adapt", "export"]
    assert facts["lineage"][1]["site_name"] == "gate"
    side = facts["preprocessing"]["size"]
    pixels = np.asarray(Image.open(site_images / "ring/0.png").convert("RGB").resize((side, side)))
    probabilities = session.run(["probabilities"], {"pixels": np.stack([pixels] * 5)})[0]
    assert probabilities.sum(axis=1) == pytest.approx(np.ones(5), abs=1e-5)
    assert facts["classes"][probabilities[4].argmax()] == "ring"


def test_export_says_which_images_it_verified_on(source_model, site_model, site_images, tmp_path):
    assert adaptctl.export_onnx(source_model, tmp_path / "a.onnx").verified_on == "source"
    assert adaptctl.export_onnx(site_model, tmp_path / "b.onnx").verified_on == "site"
    assert (
        adaptctl.export_onnx(source_model, tmp_path / "c.onnx", images=site_images / "bar/0.png").images == 1
    )


def test_the_file_gives_torchs_answers_for_the_deployed_weights(site_model, site_onnx, site_images):
    folder, paths = open_model(site_model), sorted(site_images.rglob("*.png"))[::10]
    weights, temperature = folder.weights("candidate"), folder.description.variants["candidate"].temperature
    pixels = torch.from_numpy(np.stack([load_pixels(path, weights.preprocessing) for path in paths]))
    expected = (classifier_of(weights, takes_pixels=True)(pixels) / temperature).softmax(dim=1).detach()
    np.testing.assert_allclose(
        list(adaptctl.OnnxClassifier(site_onnx).probabilities(paths)), expected, atol=1e-4
    )


def test_a_head_that_disagrees_with_the_model_never_appears(
    cli, monkeypatch, site_onnx, site_model, tmp_path
):
    def too_hot(trunk, weights, scoring):
        return add_head(trunk, weights, scoring.replace(temperature=3 * scoring.temperature))

    monkeypatch.setattr("adaptctl.tasks.classification.exporting.add_head", too_hot)
    shutil.copy(site_onnx, tmp_path / "m.onnx")
    outcome = cli("export", site_model, "--out", tmp_path / "m.onnx", "--force")
    assert (outcome.code, "differ from the model's" in outcome.err) == (1, True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [site_onnx.read_bytes()]


def test_a_file_with_another_trunk_never_appears(cli, monkeypatch, source_model, site_model, tmp_path):
    other = trunk_graph(open_model(source_model).weights())
    monkeypatch.setattr("adaptctl.tasks.classification.exporting.trunk_graph", lambda weights: other)
    outcome = cli("export", site_model, "--out", tmp_path / "m.onnx")
    assert (outcome.code, "does not hold the model's weights" in outcome.err) == (1, True)
    assert not list(tmp_path.iterdir())


def test_a_trunk_that_disagrees_with_torch_is_never_stored(
    monkeypatch, source_model, source_images, tmp_path
):
    def forgets_its_weights(weights):
        return trunk_graph(open_model(source_model).weights())

    monkeypatch.setattr("adaptctl.export.trunk_tracing.trunk_graph", forgets_its_weights)
    with pytest.raises(adaptctl.CheckFailed, match="differ from torch's"):
        adaptctl.train(source_images, tmp_path / "m", profile="digits", settings={"steps": 2})
    assert not (tmp_path / "m").exists()


def test_a_damaged_graph_is_named(cli, source_model, tmp_path):
    (shutil.copytree(source_model, tmp_path / "m") / "trunk.onnx").write_bytes(b"")
    outcome = cli("export", tmp_path / "m", "--out", tmp_path / "m.onnx")
    assert (outcome.code, "trunk.onnx is missing or damaged" in outcome.err) == (2, True)
