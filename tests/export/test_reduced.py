"""int8 and fp16 files."""

import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from made_up import WIDTH, source_weights
from onnxruntime.quantization import quantize_dynamic
from scenes import TINY_FROZEN

import adaptctl
from adaptctl.export.agreement import box_agreement, label_agreement
from adaptctl.export.int8_products import with_int8_products
from adaptctl.export.reduced import int8_graphs
from adaptctl.export.trunks import all_nodes, graph_only, name_nodes, trunk_graph
from adaptctl.runtime.detector import Found
from adaptctl.tasks.classification import exporting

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
    def ruined(trunk, images):
        last = next(one for one in trunk.graph.initializer if one.name == "backbone.second.0.weight")
        last.raw_data = bytes(len(last.raw_data))
        yield trunk

    monkeypatch.setattr(exporting, "int8_graphs", ruined)
    outcome = cli("export", source_model, "--out", tmp_path / "m.onnx", "--int8")
    assert (outcome.code, "loses too much" in outcome.err, list(tmp_path.iterdir())) == (1, True, [])


def test_int8_needs_real_images(cli, source_model, tmp_path):
    (shutil.copytree(source_model, tmp_path / "m") / "source-data.json").unlink()
    outcome = cli("export", tmp_path / "m", "--out", tmp_path / "m.onnx", "--int8")
    assert (outcome.code, "Give --images" in outcome.err) == (2, True)


def test_a_changed_label_costs_what_it_was_sure_of():
    def verdict(sureness):
        full = [np.array([sureness, 1 - sureness])] * 100
        return label_agreement(full, [one[::-1] for one in full[:5]] + full[5:])

    assert verdict(0.52) == (0.95, None)
    assert "expected loss of 4.0 points" in verdict(0.9).problem


def test_lost_and_invented_boxes_both_count():
    def found(count):
        boxes = np.array([[10 * at, 0, 10 * at + 5, 5] for at in range(count)], np.float32)
        return [Found(boxes, np.full(count, 0.9, np.float32), np.zeros(count, np.int64), (500, 5))]

    assert box_agreement(found(30), found(30)) == (1, None)
    assert box_agreement(found(30), found(20)).share == box_agreement(found(20), found(30)).share == 0.8


def test_int8_products_are_onnxruntimes_own(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 18]>
        two (float[n, 24] x) => (float[n, 8] y)
        { hidden = MatMul(x, first) y = Gemm <transB = 1> (hidden, second, bias) }
    """)
    random = np.random.default_rng(0)
    for name, shape in {"first": (24, 16), "second": (8, 16), "bias": (8,)}.items():
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32), name)
        )
    name_nodes(model.graph)
    ours, exact = with_int8_products(model).SerializeToString(), model.SerializeToString()
    quantize_dynamic(model, tmp_path / "q.onnx", ["MatMul"], per_channel=True, reduce_range=True)
    rows = {"x": random.standard_normal((5, 24), np.float32)}
    found, expected, unrounded = (
        onnxruntime.InferenceSession(one, providers=["CPUExecutionProvider"]).run(None, rows)[0]
        for one in (ours, tmp_path / "q.onnx", exact)
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert 0.01 < np.abs(found - unrounded).max() < 0.05 * np.abs(unrounded).max()


def run(model, **feed):
    return onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run(
        None, feed
    )[0]


def test_products_inside_a_loop_are_in_int8_too():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 18]>
        looped (float[n, 1, 24] x) => (float[n, 1, 16] y) {
            y = Scan <
                num_scan_inputs = 1, body = one (float[1, 24] a) => (float[1, 16] b) { b = MatMul(a, w) }
            > (x)
        }
    """)
    random = np.random.default_rng(0)
    matrix, rows = (random.standard_normal(shape, np.float32) for shape in ((24, 16), (3, 1, 24)))
    model.graph.initializer.append(onnx.numpy_helper.from_array(matrix, "w"))
    name_nodes(model.graph)
    reduced = next(int8_graphs(model, []))
    assert "MatMul" not in {node.op_type for node in all_nodes(reduced.graph)}
    assert "w" not in {one.name for one in reduced.graph.initializer}
    np.testing.assert_allclose(run(reduced, x=rows), rows @ matrix, atol=0.3)
    np.testing.assert_allclose(run(model, x=rows), rows @ matrix, atol=1e-5)


def test_a_trunk_may_use_any_names():
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 18]>
        named (uint8[n, {WIDTH}] pixels) => (float[n, {WIDTH}] features) <float two = {{2}}> {{
            "/constant/0" = Cast <to = 1> (pixels)
            features = Mul("/constant/0", two)
        }}
    """)
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("/value/0", onnx.TensorProto.INT8, None))
    plain = source_weights()
    weights = graph_only(model, plain.tensors, plain.architecture, plain.preprocessing)
    assert (run(trunk_graph(weights), pixels=np.ones((1, WIDTH), np.uint8)) == 2).all()


@pytest.mark.parametrize(("own", "other"), [("int8", "fp16"), ("fp16", "int8")])
def test_a_reduced_file_is_adapted_and_keeps_its_precision(cli, model, site_images, own, other, tmp_path):
    file = adaptctl.export_onnx(model, tmp_path / "m.onnx", **{own: True}).file
    site = adaptctl.adapt(file, site_images, tmp_path / "site").model
    assert adaptctl.export_onnx(site, tmp_path / "site.onnx", **{own: True}).agreement == 1
    outcome = cli("export", site, "--out", tmp_path / "other.onnx", f"--{other}")
    assert (outcome.code, f"in {own} already" in outcome.err) == (2, True)
