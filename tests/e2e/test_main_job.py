import json
import shutil

import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from scenes import TINY_FROZEN, write_scenes

import adaptctl
from adaptctl.encoders import features


def test_adaptation_helps_and_the_onnx_file_scores_like_its_folder(cli, site_model, site_onnx, site_images):
    folder = cli("validate", site_model, site_images, "--json").json
    exported = cli("validate", site_onnx, site_images, "--json").json
    assert folder["accuracy"] > 0.88 > 0.8 > folder["source"]["accuracy"]
    for key in ("accuracy", "balanced_accuracy", "per_class", "confusion"):
        assert exported[key] == folder[key]
    assert exported["calibration_error"] == pytest.approx(folder["calibration_error"], abs=1e-4)


def test_an_adapted_model_is_scored_on_the_split_it_inherited(cli, source_model, site_model, site_onnx):
    source, adapted = adaptctl.validate(source_model), adaptctl.validate(site_model)
    assert (source.images, adapted.images, source.source) == (12, 12, None)
    assert adapted.source == source.headline()
    assert adaptctl.validate(site_onnx, held_out_of=site_model).confusion == adapted.confusion
    assert cli("validate", site_model).out.splitlines()[-4].split() == [
        "12",
        "held-out",
        "images",
        "model",
        "source",
    ]


def test_classes_are_joined_by_name(source_model, tmp_path):
    data = write_scenes(tmp_path / "data", 5, seed=7, classes=("cross", "ring"))
    (data / "ring").rename(data / "RING")
    result = adaptctl.validate(source_model, data, out=tmp_path / "scores")
    assert result.confusion == [[0, 0, 0], [0, 5, 0], [0, 0, 5]]
    assert json.loads((tmp_path / "scores/scores.json").read_text())["accuracy"] == 1
    assert Image.open(tmp_path / "scores/confusion.png").width > 400


def test_names_at_the_site_cannot_leak(cli, source_model, site_images, site_model, tmp_path):
    (tmp_path / "flat").mkdir()
    for index, file in enumerate(sorted(site_images.rglob("*.png"), key=lambda path: path.stat().st_size)):
        shutil.copy(file, tmp_path / "flat" / f"{index}.PNG")
    (tmp_path / "flat/broken.jpg").write_text("not an image")
    outcome = cli(
        "adapt", source_model, tmp_path / "flat", "--out", tmp_path / "m", "--method", "SHOT", "--json"
    )
    assert (outcome.json["method"], outcome.json["site_name"], outcome.json["images"]) == (
        "shot",
        "flat",
        120,
    )
    assert outcome.json["reasons"]
    assert "broken.jpg" in outcome.err
    assert (tmp_path / "m/candidate.safetensors").read_bytes() == (
        site_model / "candidate.safetensors"
    ).read_bytes()


def test_a_local_backbone_is_needed_only_to_train(source_images, site_images, tmp_path):
    backbone = timm.create_model("test_vit")
    save_file(backbone.state_dict(), tmp_path / "vit.safetensors")
    settings = TINY_FROZEN | {"weights": str(tmp_path / "vit.safetensors")}
    images = shutil.copytree(source_images, tmp_path / "images")
    trained = adaptctl.train(images, tmp_path / "m", settings=settings)
    assert adaptctl.validate(trained.model).accuracy == trained.accuracy
    stored = load_file(trained.model / "source.safetensors")
    assert torch.equal(stored["trunk.backbone.blocks.0.attn.qkv.weight"], backbone.blocks[0].attn.qkv.weight)

    (tmp_path / "vit.safetensors").unlink()
    shutil.rmtree(images)
    moved = trained.model.rename(tmp_path / "moved")
    assert adaptctl.export_onnx(moved, tmp_path / "m.onnx").verified_on == "generated"
    assert adaptctl.adapt(moved, site_images, tmp_path / "site").images == 120
    with pytest.raises(adaptctl.InputError, match="gone or changed"):
        adaptctl.validate(moved)


def test_a_backbone_from_a_timm_folder_keeps_its_own_options(source_images, tmp_path):
    backbone = timm.create_model("test_vit", depth=2)
    timm.models._hub.save_for_hf(backbone, tmp_path / "vit", model_args={"depth": 2}, safe_serialization=True)
    settings = TINY_FROZEN | {
        "backbone": f"local-dir:{tmp_path / 'vit'}",
        "weights": "pretrained",
        "int8_features": False,
    }
    adaptctl.train(source_images, tmp_path / "m", settings=settings)
    shutil.rmtree(tmp_path / "vit")
    exported = adaptctl.OnnxClassifier(adaptctl.export_onnx(tmp_path / "m", tmp_path / "m.onnx").file)
    assert exported.description.architecture.backbone_options.items() >= {("depth", 2), ("img_size", 32)}
    assert str(tmp_path).encode() not in (tmp_path / "m.onnx").read_bytes()


def test_a_backbone_that_int8_damages_goes_without(monkeypatch, source_images, tmp_path):
    monkeypatch.setattr(features, "LEAST_INT8_COSINE", 1.0)
    model = adaptctl.train(source_images, tmp_path / "m", settings=TINY_FROZEN).model
    assert json.loads((model / "settings.json").read_text())["settings"]["model"]["int8_features"] is False


@pytest.mark.parametrize("profile", ["edge", "shot-resnet50"])
def test_the_other_profiles_run_to_an_onnx_file(tmp_path, profile):
    images = write_scenes(tmp_path / "images", 4)
    brief = {"weights": "random", "size": 32, "resize": 40, "epochs": 1, "min_steps": 0, "adapt.epochs": 1}
    adaptctl.train(images, tmp_path / "source", profile=profile, settings=brief)
    adaptctl.adapt(tmp_path / "source", images, tmp_path / "site", method="shot", guard=False)
    assert adaptctl.export_onnx(tmp_path / "site", tmp_path / "site.onnx").deployed == "candidate"


def test_the_default_profile_on_real_images(shared_data, tmp_path):
    for domain in ("amazon", "webcam"):
        for name in ("bike", "keyboard", "mug"):
            (tmp_path / domain / name).mkdir(parents=True)
            for file in sorted((shared_data / "office31" / domain / name).iterdir())[:8]:
                shutil.copy(file, tmp_path / domain / name)
    adaptctl.train(tmp_path / "amazon", tmp_path / "source")
    adaptctl.adapt(tmp_path / "source", tmp_path / "webcam", tmp_path / "site", guard=False)
    adaptctl.export_onnx(tmp_path / "site", tmp_path / "site.onnx")
    assert adaptctl.validate(tmp_path / "site.onnx", tmp_path / "webcam").accuracy > 0.95
