"""int8 and fp16 files."""

import shutil

import numpy as np
import onnx
import pytest
from scenes import TINY_FROZEN

import adaptctl
from adaptctl.export.agreement import agreement
from adaptctl.pipelines import export as export_pipeline
from adaptctl.runtime.detector import Found

NETWORKS = {
    "products": {
        "settings": TINY_FROZEN
        | {"trainable": "all", "trunk_lr": 1e-3, "lr": 0.01, "batch_size": 16, "steps": 80}
    },
    "convolutions": {"profile": "rotated-mnist", "settings": {"steps": 60, "batch_size": 16}},
}


@pytest.fixture(scope="module", params=NETWORKS)
def model(request, stage, source_images):
    return adaptctl.train(source_images, stage / request.param, **NETWORKS[request.param]).model


def test_int8_keeps_the_accuracy_and_cannot_saturate(model, source_images, tmp_path):
    result = adaptctl.export_onnx(model, tmp_path / "m.onnx", int8=True)
    assert result.agreement > 0.95
    full, reduced = (adaptctl.validate(one, source_images).accuracy for one in (model, result.file))
    assert reduced == pytest.approx(full, abs=0.03)
    weights = [
        onnx.numpy_helper.to_array(one)
        for one in onnx.load(result.file).graph.initializer
        if one.data_type == onnx.TensorProto.INT8
    ]
    # Two products of an unsigned byte and a weight must fit 16 signed bits.
    assert 32 < max(abs(one.astype(int)).max() for one in weights) <= 2**15 // (2 * 255)
    paths, classifier = sorted(source_images.rglob("*.png"))[::9], adaptctl.OnnxClassifier(result.file)
    assert list(classifier.predict(paths))[3] == next(classifier.predict(paths[3:4]))


def test_fp16_holds_halves_and_agrees(model, tmp_path):
    result = adaptctl.export_onnx(model, tmp_path / "m.onnx", fp16=True)
    assert (result.precision, result.agreement > 0.98) == ("fp16", True)
    assert onnx.TensorProto.FLOAT16 in {one.data_type for one in onnx.load(result.file).graph.initializer}


def test_a_file_that_lost_too_much_never_appears(cli, monkeypatch, source_model, tmp_path):
    def ruined(graph, batches):
        hypothesis = next(one for one in graph.graph.initializer if "hypothesis.bias" in one.name)
        hypothesis.raw_data = np.array([50, 0, 0], np.float32).tobytes()
        yield graph

    monkeypatch.setattr(export_pipeline, "int8_graphs", ruined)
    outcome = cli("export", source_model, "--out", tmp_path / "m.onnx", "--int8")
    assert (outcome.code, "loses too much" in outcome.err, list(tmp_path.iterdir())) == (1, True, [])


def test_int8_needs_real_images(cli, source_model, tmp_path):
    (shutil.copytree(source_model, tmp_path / "m") / "source-data.json").unlink()
    outcome = cli("export", tmp_path / "m", "--out", tmp_path / "m.onnx", "--int8")
    assert (outcome.code, "Give --images" in outcome.err) == (2, True)


def test_a_changed_label_costs_what_it_was_sure_of():
    def verdict(sureness):
        full = [np.array([sureness, 1 - sureness])] * 100
        return agreement(full, [one[::-1] for one in full[:5]] + full[5:])

    assert verdict(0.52) == (0.95, None)
    assert "expected loss of 4.0 points" in verdict(0.9).problem


def test_lost_and_invented_boxes_both_count():
    def found(count):
        boxes = np.array([[10 * at, 0, 10 * at + 5, 5] for at in range(count)], np.float32)
        return [Found(boxes, np.full(count, 0.9, np.float32), np.zeros(count, np.int64), (500, 5))]

    assert agreement(found(30), found(30)) == (1, None)
    assert agreement(found(30), found(20)).share == agreement(found(20), found(30)).share == 0.8
