import json

import numpy as np
import onnxruntime
import pytest
import timm
import torch
import transformers
from huggingface_hub import constants
from PIL import Image
from torchvision import transforms

from adaptctl.data.images import load_pixels
from adaptctl.errors import InputError
from adaptctl.models.importers.hugging_face import read_hub_classifier

NAMES = ["crane", "tench, Tinca tinca", "Crane"]
SQUARE, LARGER = {"height": 32, "width": 32}, {"height": 40, "width": 40}
VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
SWIN = {"embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2], "image_size": 32, "window_size": 4}
# By model: its config, its processor, and that processor's options.
KINDS = {
    "ViT": (VIT, "ViT", {"size": SQUARE}),
    "ResNet": (STAGES | {"embedding_size": 8}, "ConvNext", {"size": {"shortest_edge": 32}}),
    "ConvNext": (STAGES | {"num_stages": 2}, "ConvNext", {"size": {"shortest_edge": 32}}),
    "Swin": (SWIN, "ViT", {"size": SQUARE}),
    "DeiT": (VIT, "DeiT", {"size": LARGER, "crop_size": SQUARE}),
    "Beit": (VIT, "Beit", {"size": SQUARE, "crop_size": SQUARE}),
    "Dinov2": (VIT, "Bit", {"size": {"shortest_edge": 40}, "crop_size": SQUARE}),
    "MobileNetV2": (
        {"depth_multiplier": 0.25},
        "MobileNetV2",
        {"size": {"shortest_edge": 40}, "crop_size": SQUARE},
    ),
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for index, shape in enumerate([(200, 100), (90, 180), (70, 70)]):
        noise = Image.fromarray(random.integers(0, 256, (4, 4, 3), dtype=np.uint8))
        noise.resize(shape).save(folder / f"{index}.jpg")
    return sorted(folder.iterdir())


def save(folder, kind="ViT", task="ForImageClassification", **changes):
    torch.manual_seed(0)
    options, processor, view = KINDS[kind]
    options = options | {"id2label": dict(enumerate(NAMES)), "initializer_range": 0.1} | changes
    model = getattr(transformers, kind + task)(getattr(transformers, f"{kind}Config")(**options))
    for layer in model.modules():
        layer.momentum = None
    model.train()(torch.randn(8, 3, 32, 32))  # statistics under which the signal survives
    model.save_pretrained(folder)
    getattr(transformers, f"{processor}ImageProcessorPil")(**view).save_pretrained(folder)
    return model.eval()


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def pixels_of(parts, photos):
    return torch.tensor(np.stack([load_pixels(path, parts.preprocessing) for path in photos]))


def assert_answers(parts, photos, expected):
    with torch.no_grad():
        logits = parts.trunk(pixels_of(parts, photos)) @ torch.tensor(parts.weight).T + torch.tensor(
            parts.bias
        )
    assert expected.std(axis=0).max() > 1e-3, "the photos must matter, or any preprocessing would pass"
    np.testing.assert_allclose(logits.softmax(dim=1), expected, atol=5e-5)
    np.testing.assert_allclose(parts.probabilities, expected, atol=5e-5)


def answers_of(model, inputs):
    with torch.no_grad():
        return model(inputs).logits.softmax(dim=1).numpy()


@pytest.mark.parametrize(
    ("kind", "task"),
    [*((kind, "ForImageClassification") for kind in KINDS), ("DeiT", "ForImageClassificationWithTeacher")],
)
def test_the_parts_give_the_originals_answers(tmp_path, photos, capfd, kind, task):
    model = save(tmp_path, kind, task)
    capfd.readouterr()
    parts = read_hub_classifier(str(tmp_path), None, {}, photos)
    assert tuple(capfd.readouterr()) == ("", "")
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path, backend="pil")
    inputs = processor([Image.open(path) for path in photos], return_tensors="pt").pixel_values
    assert_answers(parts, photos, answers_of(model, inputs))
    assert parts.classes == ["crane 0", "tench, Tinca tinca", "Crane 2"]
    assert parts.name == model.config.model_type


def test_a_trunk_with_two_heads_exports_with_a_free_batch_axis(tmp_path, photos):
    save(tmp_path, "DeiT", "ForImageClassificationWithTeacher")
    parts = read_hub_classifier(str(tmp_path), None, {}, [])
    pixels, file = pixels_of(parts, photos), tmp_path / "trunk.onnx"
    torch.onnx.export(parts.trunk, (pixels[:2],), file, dynamo=True, dynamic_shapes=({0: "batch"},))
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    (features,) = session.run(None, {"pixels": pixels.numpy()})
    assert features.shape == (3, 2 * VIT["hidden_size"])
    np.testing.assert_allclose(features, parts.trunk(pixels).detach(), atol=1e-4)


def test_a_timm_folder_with_pickled_weights(tmp_path, photos):
    torch.manual_seed(0)
    network = timm.create_model("test_vit", num_classes=3).eval()
    timm.models._hub.save_for_hf(
        network, tmp_path, {"label_names": ["a", "b", "c"]}, safe_serialization=False
    )
    view = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    expected = network(torch.stack([view(Image.open(path)) for path in photos])).softmax(dim=1)
    parts = read_hub_classifier(str(tmp_path), None, {}, photos)
    assert_answers(parts, photos, expected.detach().numpy())
    assert parts.classes == ["a", "b", "c"]


def test_stated_classes_and_preprocessing_win(tmp_path, photos):
    model = save(tmp_path, "ResNet", id2label=None, num_labels=3)
    with pytest.raises(InputError, match=r"does not name its 3 classes.*--classes"):
        read_hub_classifier(str(tmp_path), None, {}, photos)
    with pytest.raises(InputError, match="3 outputs, but the class list has 2"):
        read_hub_classifier(str(tmp_path), ["a", "b"], {}, photos)
    mean, std = (0.1, 0.2, 0.3), (0.5, 0.6, 0.7)
    stated = {"size": 48, "keep_aspect": False, "interpolation": "bilinear", "mean": mean, "std": std}
    parts = read_hub_classifier(str(tmp_path), ["a", "b", "c"], stated, photos)
    view = transforms.Compose(
        [transforms.Resize((48, 48)), transforms.ToTensor(), transforms.Normalize(mean, std)]
    )
    assert_answers(parts, photos, answers_of(model, torch.stack([view(Image.open(path)) for path in photos])))
    assert parts.classes == ["a", "b", "c"]


def test_a_size_that_the_model_cannot_take(tmp_path):
    save(tmp_path)
    with pytest.raises(InputError, match="cannot take RGB images of --size 48"):
        read_hub_classifier(str(tmp_path), None, {"size": 48}, [])


@pytest.mark.parametrize(
    ("task", "changes", "cause"),
    [
        ("Model", {}, "no trained classification head"),
        ("Model", {"architectures": None}, "weights lack classifier"),
        (None, {"id2label": {"0": "a", "1": "b"}, "label2id": None}, "another shape"),
        (None, {"num_hidden_layers": 0}, "has no place for"),
        (None, {"problem_type": "multi_label_classification"}, "multi-label"),
        (
            None,
            {"model_type": "yolos", "image_size": [32, 32], "architectures": ["YolosForObjectDetection"]},
            "not an image classifier",
        ),
        (None, {"model_type": "bert", "architectures": ["BertForMaskedLM"]}, "not an image classifier"),
        (None, {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}, "never runs"),
        (None, {"auto_map": {"AutoModelForImageClassification": "mine.Model"}}, "never runs"),
        (None, {"quantization_config": {"quant_method": "bitsandbytes"}}, "quantised"),
    ],
)
def test_what_is_no_plain_trained_classifier_is_refused(tmp_path, task, changes, cause):
    save(tmp_path, task=task or "ForImageClassification")
    edit_config(tmp_path, **changes)
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match=cause):
        read_hub_classifier(str(tmp_path), None, {}, [])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("file", "if_missing", "if_damaged"),
    [
        ("model.safetensors", "has no weights", "Cannot load"),
        ("config.json", "has no config.json", "Cannot load"),
        ("preprocessor_config.json", "Give --size, --mean, --std", "not valid JSON"),
    ],
)
def test_a_damaged_or_missing_file(tmp_path, file, if_missing, if_damaged):
    save(tmp_path)
    (tmp_path / file).write_text("{")
    with pytest.raises(InputError, match=if_damaged):
        read_hub_classifier(str(tmp_path), None, {}, [])
    (tmp_path / file).unlink()
    with pytest.raises(InputError, match=if_missing):
        read_hub_classifier(str(tmp_path), None, {}, [])


@pytest.mark.parametrize(
    ("place", "cause"), [("someone/model", "cannot be fetched"), ("./no/such/folder", "neither a folder nor")]
)
def test_with_no_network(tmp_path, monkeypatch, place, cause):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=cause):
        read_hub_classifier(place, None, {}, [])
