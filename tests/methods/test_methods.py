"""Every registered method goes through the same tests."""

import shutil

import pytest
import torch
from interrupts import interrupt_at
from safetensors.torch import load_file
from scenes import TINY, TINY_FROZEN, write_scenes

import adaptctl
from adaptctl.methods.losses import attraction, dispersion
from adaptctl.methods.source_free.shot_open import two_means_border
from adaptctl.methods.table import METHODS
from adaptctl.models.weights import classifier_of
from adaptctl.tasks.table import open_model
from adaptctl.training.inputs import PixelInputs
from adaptctl.training.objective import Objective


@pytest.fixture(scope="module")
def second_source(stage):
    """Its classes sort in another order, so they must be joined by name."""
    images = write_scenes(stage / "second-images", per_class=30, seed=2)
    (images / "ring").rename(images / "RING")
    return adaptctl.train(images, stage / "second-model", profile="digits", settings=TINY, seed=1).model


@pytest.mark.parametrize("method", METHODS)
def test_a_method_helps_resumes_and_exports(
    monkeypatch, method, source_model, second_source, source_images, site_images, tmp_path
):
    def adapt(name):
        also = [second_source] if METHODS[method].takes_peers else []
        source = [source_images] if METHODS[method].source in ("features", "images") else []
        settings = {"epochs": 8, "batch_size": 32} | ({"steps": 80} if source else {})
        return adaptctl.adapt(
            source_model,
            site_images,
            tmp_path / name,
            method=method,
            also=also,
            source=source,
            settings=settings,
            guard=False,
        )

    unbroken = adapt("unbroken")
    assert (unbroken.method, unbroken.deployed) == (method, "candidate")
    assert load_file(unbroken.model / "candidate.safetensors")  # it holds only what has changed
    if method != "adabn":  # one pass, with no loop
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            interrupt_at(patch, Objective, 3)
            adapt("resumed")
        candidates = [
            (result.model / "candidate.safetensors").read_bytes() for result in (unbroken, adapt("resumed"))
        ]
        assert candidates[0] == candidates[1]
    scores = adaptctl.validate(unbroken.model, site_images)
    exported = adaptctl.validate(adaptctl.export_onnx(unbroken.model, tmp_path / "m.onnx").file, site_images)
    assert exported.confusion == scores.confusion
    # One rejects images even where none is foreign; the others cannot bring back a class that the source
    # never predicts here. test_verdict.py and the benchmarks show what they can do.
    if method not in ("shot-open", "aad", "drcn"):
        assert scores.accuracy > scores.source["accuracy"] + 0.1


def test_open_set_puts_unknown_in_the_graph(source_model, site_images, tmp_path):
    site = shutil.copytree(site_images, tmp_path / "site")
    (site / "ring").rename(site / "stranger")
    result = adaptctl.adapt(source_model, site, tmp_path / "m", method="shot-open", guard=False)
    file = adaptctl.export_onnx(result.model, tmp_path / "m.onnx").file
    assert adaptctl.OnnxClassifier(file).classes == ["bar", "cross", "ring", "unknown"]
    assert adaptctl.validate(file, site).per_class["unknown"].images == 40
    assert adaptctl.predict(file, site, tmp_path / "p.csv").per_class["unknown"] > 0
    adaptctl.decide(result.model, keep_source=True)
    assert list(adaptctl.validate(result.model).per_class) == ["bar", "cross", "ring"]


def test_adabn_stores_the_sites_statistics_and_nothing_else(source_model, site_images, tmp_path):
    adaptctl.adapt(source_model, site_images, tmp_path / "m", method="adabn", settings={"batch_size": 50})
    changed = load_file(tmp_path / "m/candidate.safetensors")
    assert changed.keys() == {"neck.1.running_mean", "neck.1.running_var", "neck.1.num_batches_tracked"}
    folder = open_model(source_model)
    weights = folder.weights("source")
    classifier = classifier_of(weights, takes_pixels=True)
    pixels = PixelInputs(
        sorted(site_images.rglob("*.png")), weights.preprocessing, folder.settings.adapt.augment
    )
    expected = classifier.neck[0](classifier.trunk(pixels.take(torch.arange(120)))).mean(dim=0)
    torch.testing.assert_close(changed["neck.1.running_mean"], expected, atol=1e-4, rtol=1e-4)


def test_a_model_without_batch_norm(cli, source_images, site_images, tmp_path):
    adaptctl.train(source_images, tmp_path / "vit", settings=TINY_FROZEN | {"int8_features": False})
    outcome = cli("adapt", tmp_path / "vit", site_images, "--out", tmp_path / "m", "--method", "adabn")
    assert (outcome.code, "no BatchNorm" in outcome.err) == (2, True)
    adaptctl.adapt(tmp_path / "vit", site_images, tmp_path / "m", method="tent")
    changed = load_file(tmp_path / "m/candidate.safetensors")
    assert changed
    assert all("norm" in name for name in changed)


def test_other_sources_must_fit(cli, source_model, site_images, tmp_path):
    images = write_scenes(tmp_path / "images", 4, classes=("bar", "ring"))
    other = adaptctl.train(images, tmp_path / "other", profile="digits", settings={"epochs": 1}).model
    for options, cause in (
        (("--method", "shot-multi"), "--also"),
        (("--method", "shot", "--also", other), "shot-multi"),
        (("--method", "shot-multi", "--also", other), "cross"),
        (("--current", other), "cannot be compared"),
    ):
        outcome = cli("adapt", source_model, site_images, "--out", tmp_path / "m", *options)
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.err


def test_aads_losses_by_hand():
    probabilities = torch.tensor([[0.8, 0.2], [0.5, 0.5], [0.0, 1.0]])
    neighbours = torch.tensor([[1.0, 0.0], [0.5, 0.5]]).expand(3, 2, 2)
    assert attraction(probabilities, neighbours).item() == pytest.approx(-(1.3 + 1.0 + 0.5) / 3)
    assert dispersion(probabilities).item() == pytest.approx(2 * (0.5 + 0.2 + 0.5) / 3)


def test_two_means_by_hand():
    assert two_means_border(torch.tensor([0.9, 0.1, 0.0, 0.7, 0.2])) == pytest.approx((0.1 + 0.8) / 2)
