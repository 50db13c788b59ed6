"""What a model's folder and its file carry to the site, and whether that still holds there."""

import json
import shutil

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from scenes import TINY_FROZEN, contents, write_scenes

import adaptctl
from adaptctl.arrays import unit_length
from adaptctl.data.files import hash_images
from adaptctl.encoders import features
from adaptctl.encoders.engines import Engine
from adaptctl.tasks.table import open_model


def test_an_adapted_folder_names_nothing_of_the_source(
    cli, monkeypatch, source_images, site_images, tmp_path
):
    secret = shutil.copytree(source_images, tmp_path / "acme-project/photos").parent
    for file in secret.rglob("*.png"):
        file.rename(file.with_name(f"acme-{file.name}"))
    save_file(timm.create_model("test_vit").state_dict(), secret / "vit.safetensors")
    settings = TINY_FROZEN | {"weights": str(secret / "vit.safetensors")}
    source = adaptctl.train(secret / "photos", tmp_path / "source", settings=settings)
    model = adaptctl.adapt(source.model, site_images, tmp_path / "m").model
    again = adaptctl.adapt(model, site_images, tmp_path / "again").model
    assert not [
        name for folder in (model, again) for name, content in contents(folder).items() if b"acme" in content
    ]
    assert adaptctl.validate(model).source["accuracy"] == source.accuracy
    assert adaptctl.features(again, secret / "photos", tmp_path / "p").images == source.images

    monkeypatch.setenv("ADAPTCTL_HOME", str(tmp_path / "another machine"))
    monkeypatch.setattr("adaptctl.tracking.run._worker", lambda environment: None)
    assert "--held-out-of" in cli("validate", model).err
    assert adaptctl.validate(model, held_out_of=source.model).images == source.held_out


def test_the_id_differs_whenever_the_answers_can(source_model, site_images, tmp_path):
    def exported(model, **options):
        result = adaptctl.export_onnx(model, tmp_path / "m.onnx", force=True, **options)
        assert adaptctl.Predictor(result.file).model_id == result.model_id
        return result.model_id

    def with_preprocessing(**changes):
        model = shutil.copytree(source_model, tmp_path / "model", dirs_exist_ok=True)
        described = json.loads((model / "model.json").read_text())
        described["preprocessing"] |= changes
        (model / "model.json").write_text(json.dumps(described))
        return model

    changes = ({}, {"mean": [0.1] * 3}, {"resize": 32}, {"interpolation": "nearest"})
    ids = [exported(with_preprocessing(**one)) for one in changes]
    ids += [exported(source_model, **{precision: True}) for precision in ("int8", "fp16")]
    assert (len(set(ids)), exported(source_model)) == (6, ids[0])


@pytest.fixture
def coarse_int8(monkeypatch, tmp_path):
    """The test trunk is too small for int8 to shift its features as it does a real one's."""
    monkeypatch.setenv("ADAPTCTL_CACHE", str(tmp_path / "cache"))
    real, shift = (
        features.run_trunk,
        0.1 * torch.randn(64, generator=torch.Generator().manual_seed(0)).numpy(),
    )

    def coarse(weights, pictures, engine):
        return (one + shift * engine.is_int8 for one in real(weights, pictures, engine))

    monkeypatch.setattr(features, "run_trunk", coarse)


def test_a_file_reads_no_drift_on_its_own_images(coarse_int8, source_images, site_images, tmp_path):
    source = adaptctl.train(source_images, tmp_path / "source", settings=TINY_FROZEN).model
    assert open_model(source).settings.model.int8_features
    adapted = adaptctl.adapt(source, site_images, tmp_path / "adapted", guard=False).model
    for model, images in ((source, source_images), (adapted, site_images)):
        file = adaptctl.export_onnx(model, tmp_path / "m.onnx", force=True).file
        assert adaptctl.predict(file, images, tmp_path / "p.csv", force=True).drift.score < 0.01


def test_the_source_summary_has_the_means_of_either_precision(coarse_int8, source_images, tmp_path):
    model = open_model(
        adaptctl.train(source_images, tmp_path / "m", settings=TINY_FROZEN | {"held_out": 0}).model
    )
    summary = model.summary()
    files = hash_images(sorted(source_images.glob("bar/*")), decode=False)[0]
    for int8 in (False, True):
        found = features.trunk_features(
            model.weights("source"), files, Engine("cpu", "int8" if int8 else "fp32")
        )
        mean = unit_length(found.values).mean(axis=0)
        right, wrong = (
            np.linalg.norm(summary.for_features(int8=one).class_means[0] - mean) for one in (int8, not int8)
        )
        assert right < wrong / 10


def test_weights_that_stay_deployed_keep_their_measure_of_drift(source_model, tmp_path):
    def moved(model, **options):
        file = adaptctl.export_onnx(model, tmp_path / "m.onnx", force=True, **options).file
        return adaptctl.predict(file, site, tmp_path / "p.csv", force=True).drift.moved

    site = write_scenes(tmp_path / "site", per_class=20, seed=5)
    first = adaptctl.adapt(source_model, site, tmp_path / "first", guard=False).model
    write_scenes(site, per_class=20, seed=6, shifted=True)  # under the same names
    for current in (None, first):
        later = adaptctl.adapt(source_model, site, tmp_path / "later", current=current, force=True).model
        adaptctl.decide(later, keep_source=True)
        assert moved(later) is True
        adaptctl.decide(later, accept=True)
        assert moved(later) is moved(later, int8=True) is False
