"""`import` from the command line to an adapted site's file, for an ONNX file and a Hugging Face folder."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from PIL import Image
from scenes import CLASSES

import adaptctl
from adaptctl.arrays import softmax
from adaptctl.tasks.table import open_model

COLOURS = ("--mean", 0.5, 0.5, 0.5, "--std", 0.25, 0.25, 0.25)


@pytest.fixture
def foreign(source_images, tmp_path):
    """NCHW, 12 x 16 pixels, a batch of exactly one, and a last layer that is the source's class means."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13]>
        theirs (float[1, 3, 12, 16] input) => (float[1, 3] logits) {
            maps = Conv <strides = [2, 2]> (input, kernels)
            active = Relu(maps)
            flat = Flatten(active)
            logits = Gemm <transB = 1> (flat, last, bias)
        }
    """)
    kernels = np.random.default_rng(0).standard_normal((8, 3, 2, 2), np.float32)
    means = np.stack(
        [
            torch.conv2d(
                torch.tensor(fed(sorted((source_images / name).iterdir()))), torch.tensor(kernels), stride=2
            )
            .relu()
            .flatten(1)
            .mean(dim=0)
            for name in CLASSES
        ]
    )
    for name, values in {
        "kernels": kernels,
        "last": means / 50,
        "bias": -(means**2).sum(axis=1) / 100,
    }.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.helper.set_model_props(model, {"names": str(dict(enumerate(CLASSES)))})
    onnx.save(model, tmp_path / "theirs.onnx")
    return tmp_path / "theirs.onnx"


def fed(paths):
    pixels = np.stack(
        [Image.open(path).convert("RGB").resize((16, 12), Image.Resampling.BILINEAR) for path in paths]
    )
    return ((pixels / 255 - 0.5) / 0.25).astype(np.float32).transpose(0, 3, 1, 2)


def test_a_foreign_file_keeps_its_answers_and_is_adapted_and_exported(
    cli, foreign, source_images, site_images, tmp_path
):
    for command in (("import", foreign), ("adapt", foreign, site_images)):
        outcome = cli(*command, "--out", tmp_path / "source")
        assert (outcome.code, "--mean and --std" in outcome.err, "--classes" in outcome.err) == (
            2,
            True,
            False,
        )
    imported = cli(
        "import", foreign, *COLOURS, "--source", source_images, "--out", tmp_path / "source", "--json"
    ).json
    assert (imported["classes"], imported["source_accuracy"] > 0.8) == (list(CLASSES), True)

    paths, original = sorted(site_images.rglob("*.png"))[::15], onnxruntime.InferenceSession(foreign)
    expected = softmax(np.vstack([original.run(None, {"input": one[None]})[0] for one in fed(paths)]))
    file = adaptctl.export_onnx(tmp_path / "source", tmp_path / "source.onnx").file
    np.testing.assert_allclose(list(adaptctl.OnnxClassifier(file).probabilities(paths)), expected, atol=1e-4)

    adapted = adaptctl.adapt(file, site_images, tmp_path / "site", guard=False)
    assert adapted.evidence["shift"] > 0.1  # which only a summary can tell
    scores = adaptctl.validate(adapted.model, site_images)
    assert scores.accuracy > scores.source["accuracy"]
    exported = adaptctl.export_onnx(adapted.model, tmp_path / "site.onnx").file
    assert adaptctl.validate(exported, site_images).confusion == scores.confusion
    assert adaptctl.adapt(tmp_path / "source", site_images, tmp_path / "shot", method="shot").method == "shot"
    assert (
        "only an ONNX graph"
        in cli("adapt", file, site_images, "--out", tmp_path / "no", "--method", "tent").err
    )


def test_a_summary_is_added_later_and_needs_every_class(cli, foreign, source_images, tmp_path):
    assert cli("import", foreign, *COLOURS, "--out", tmp_path / "plain").code == 0
    (tmp_path / "two").mkdir()
    for name in CLASSES[:2]:
        (tmp_path / "two" / name).symlink_to(source_images / name)
    outcome = cli(
        "import", tmp_path / "plain", "--source", tmp_path / "two", "--out", tmp_path / "summarised"
    )
    assert (outcome.code, "no image of ring" in outcome.err) == (2, True)
    adaptctl.import_model(tmp_path / "plain", tmp_path / "summarised", source=source_images)
    plain, summarised = open_model(tmp_path / "plain"), open_model(tmp_path / "summarised")
    assert (plain.summary(), summarised.summary().class_counts.tolist()) == (None, [40] * 3)
    assert plain.model_id == summarised.model_id


def test_a_hugging_face_folder_gives_its_own_answers_on_a_wide_frame(cli, site_images, tmp_path):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], id2label=dict(enumerate(CLASSES))
    )
    original = transformers.ResNetForImageClassification(config).eval()
    original.classifier[1].weight.data *= 10
    original.save_pretrained(tmp_path / "theirs")
    settings = {
        "image_processor_type": "ConvNextImageProcessor",
        "size": {"shortest_edge": 28},
        "crop_pct": 0.875,
    }
    settings |= {"image_mean": [0.5] * 3, "image_std": [0.2] * 3, "do_normalize": True, "resample": 3}
    (tmp_path / "theirs/preprocessor_config.json").write_text(json.dumps(settings))
    assert (
        cli("import", tmp_path / "theirs", "--out", tmp_path / "source", "--json").json["largest_difference"]
        < 1e-4
    )
    file = adaptctl.export_onnx(tmp_path / "source", tmp_path / "source.onnx").file

    frame = Image.open(site_images / "ring/0.png").convert("RGB").resize((35, 32))  # an odd margin
    frame.save(tmp_path / "frame.png")
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path / "theirs", backend="pil")
    expected = original(**processor(frame, return_tensors="pt")).logits.softmax(dim=1).detach()
    np.testing.assert_allclose(
        list(adaptctl.OnnxClassifier(file).probabilities([tmp_path / "frame.png"])), expected, atol=1e-4
    )
    assert adaptctl.adapt(tmp_path / "source", site_images, tmp_path / "site").images == 120


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("gone.onnx", "does not exist"),
        ("best.pt", "Give --arch"),
        ("best.pt --arch resnet18", "Give --classes"),
        ("theirs.onnx --arch resnet18", "Leave out --arch"),
        ("theirs.onnx --head-activation relu", "is for checkpoints"),
    ],
)
def test_what_is_missing_or_too_much_is_named(cli, foreign, monkeypatch, words, cause):
    monkeypatch.chdir(foreign.parent)
    torch.save({}, "best.pt")
    outcome = cli("import", *words.split(), "--out", "model")
    assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
