"""A detector's graph against torchvision's own inference, and the tracing under it."""

import logging
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image
from timm.layers import Conv2dSame
from torch import nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN

from adaptctl.data.frames import load_frame
from adaptctl.errors import CheckFailed
from adaptctl.export.detector_graph import trace_detector
from adaptctl.export.int8_products import BULK
from adaptctl.export.tracing import trace
from adaptctl.models.detector_weights import initial_detector
from adaptctl.models.settings import DetectorModelSettings
from adaptctl.tasks.table import open_model

SAMPLE = Path(__file__).parents[1] / "samples/version-1"


@pytest.fixture(scope="module")
def sample():
    return open_model(SAMPLE / "detector").weights("source")


def scene(framing, size=(96, 96)):
    """With a little noise, so that flat places do not tie."""
    pixels = load_frame(Image.open(SAMPLE / "scenes/images/001.png").resize(size), framing).pixels
    return pixels ^ np.random.default_rng(0).integers(0, 4, pixels.shape, dtype=np.uint8)


def run(graph, **inputs):
    session = onnxruntime.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
    return session.run(None, inputs)


def found_by_both(module, graph, pixels):
    """The number of boxes, once they are known to be the same, in the same order."""
    boxes, scores, labels, features = run(graph, pixels=pixels[None])
    with torch.no_grad():
        expected, means = module(torch.from_numpy(pixels)[None])
    np.testing.assert_array_equal(labels, expected.labels)
    np.testing.assert_allclose(boxes, expected.boxes_xyxy, atol=0.01)
    np.testing.assert_allclose(scores, expected.scores, atol=1e-4)
    np.testing.assert_allclose(features, means, atol=1e-4)
    return len(scores)


def test_the_graph_finds_what_torch_finds_at_any_shape(sample):
    module = sample.detector()
    graph = trace_detector(module, sample.framing)
    onnx.checker.check_model(graph, full_check=True)
    for size in ((96, 96), (131, 70), (23, 150)):
        assert found_by_both(module, graph, scene(sample.framing, size))


@pytest.mark.parametrize(
    ("part", "setting", "value", "finds_any"),
    [
        ("rpn", "nms_thresh", 0.1, True),
        ("rpn", "min_size", 24.0, True),
        ("rpn", "_pre_nms_top_n", {"testing": 1}, True),
        ("rpn", "_post_nms_top_n", {"testing": 1}, True),
        ("rpn", "score_thresh", 1.1, False),
        ("roi_heads", "nms_thresh", 0.9, True),
        ("roi_heads", "detections_per_img", 1, True),
        ("roi_heads", "score_thresh", 1.0, False),
    ],
)
def test_the_graph_follows_each_of_torchvisions_limits(sample, part, setting, value, finds_any):
    module, pixels = sample.detector(), scene(sample.framing)
    with torch.no_grad():
        usual = len(module(torch.from_numpy(pixels)[None])[0].scores)
    setattr(module.get_submodule(part), setting, value)
    found = found_by_both(module, trace_detector(module, sample.framing), pixels)
    assert found != usual and bool(found) == finds_any


def test_a_level_that_only_proposes_and_regions_on_every_map():
    settings = DetectorModelSettings(
        backbone="test_resnet",
        weights="random",
        size=288,
        max_size=600,
        strides=(8, 16, 32, 64),
        anchor_sizes=(16, 24, 64, 96, 200, 260, 400, 500),
        anchor_ratios=(0.5, 2),
        pyramid_width=8,
        head_width=32,
        roi_samples=2,
    )
    weights = initial_detector(settings, classes=3, seed=0)
    weights.tensors["roi_heads.box_predictor.cls_score.weight"] *= 300  # so that no scores tie
    weights.tensors["roi_heads.box_predictor.cls_score.bias"].fill(0)
    module = weights.detector()
    # Nine cells down, so that the pooled level's stride is no power of two.
    pixels = np.random.default_rng(0).integers(0, 256, (288, 590, 3), dtype=np.uint8)
    assert found_by_both(module, trace_detector(module, weights.framing), pixels) > 20


def test_same_padding_is_constant_and_a_pyramids_batch_norm_is_folded(sample):
    module = sample.detector()
    torch.manual_seed(0)
    body = nn.Sequential(*(Conv2dSame(4 if layer else 3, 4, 3, stride=2) for layer in range(4)))
    module.backbone = BackboneWithFPN(body, {"2": "0", "3": "1"}, [4, 4], 8, norm_layer=nn.BatchNorm2d)
    module.rpn.anchor_generator = AnchorGenerator(((12, 50),) * 3, ((0.7, 1, 1.5),) * 3)
    module.roi_heads.score_thresh = 0.0
    graph = trace_detector(module, sample.framing)
    assert found_by_both(module, graph, scene(sample.framing, (131, 70)))
    operations = [node.op_type for node in graph.graph.node]
    assert (operations.count("Pad"), operations.count("BatchNormalization")) == (1, 0)


def test_half_precision_is_for_the_bulk_only(sample):
    module, pixels = sample.detector(), scene(sample.framing)[None]
    full, half = (trace_detector(module, sample.framing, half=half) for half in (False, True))
    halved = {one.name for one in half.graph.initializer if one.data_type == onnx.TensorProto.FLOAT16}
    for node in half.graph.node:
        if node.op_type in ("Conv", "Gemm"):
            assert (node.input[1] in halved) == node.name.startswith(("/backbone/", "/roi_heads/box_head/"))
    assert run(half, pixels=pixels)[1][0] == pytest.approx(run(full, pixels=pixels)[1][0], abs=0.01)
    assert {one.dtype for one in module.parameters()} == {torch.float32}


def test_int8_can_find_the_bulk_and_the_graph_holds_no_paths(sample):
    graph = trace_detector(sample.detector(), sample.framing)
    weights = {one.name for one in graph.graph.initializer}
    layers = [node for node in graph.graph.node if node.op_type in ("Conv", "Gemm")]
    assert all(node.input[1] in weights for node in layers)
    exact = {node.name.split("/")[3] for node in layers if not node.name.startswith(BULK)}
    assert exact == {"cls_logits", "cls_score", "bbox_pred"}
    assert "BatchNormalization" not in {node.op_type for node in graph.graph.node}
    for private in (torch.__path__[0], "detector_graph.py", "pkg.torch", "pkg.onnxscript"):
        assert private.encode() not in graph.SerializeToString()


def agrees_when_traced(module):
    example = torch.rand(2, 3, 8, 8)
    graph, other = trace(module, (example,), ["x"], ["y"], [{0: "batch"}]), torch.rand(5, 3, 8, 8)
    return np.allclose(run(graph, x=other.numpy())[0], module(other).detach(), atol=1e-5)


def test_a_module_is_traced_once_whatever_its_weights(monkeypatch, capfd, caplog):
    def layers(slope):
        module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.LeakyReLU(slope))
        module(torch.rand(2, 3, 8, 8))  # which moves the statistics
        return module

    torch.manual_seed(0)
    export, exports = torch.onnx.export, []
    monkeypatch.setattr(torch.onnx, "export", lambda *a, **k: exports.append(a) or export(*a, **k))
    with caplog.at_level(logging.INFO):
        assert all(agrees_when_traced(layers(slope)) for slope in (0.1, 0.1, 0.2))
    assert len(exports) == 2
    assert (*capfd.readouterr(), caplog.records) == ("", "", [])


def test_a_tensor_that_the_module_does_not_list_is_never_reused():
    class Scaled(nn.Module):
        def __init__(self, scale):
            super().__init__()
            self.scale = torch.full((8,), scale)

        def forward(self, values):
            return values * self.scale

    assert agrees_when_traced(Scaled(2.0)) and agrees_when_traced(Scaled(3.0))


def test_what_cannot_be_traced_fails_briefly_and_quietly(capfd):
    class Branching(nn.Module):
        def forward(self, values):
            return values if values.sum() > 0 else -values

    with pytest.raises(CheckFailed, match="data-dependent") as failure:
        agrees_when_traced(Branching())
    assert len(str(failure.value).splitlines()) == 1
    assert tuple(capfd.readouterr()) == ("", "")
    assert logging.getLogger("adaptctl").isEnabledFor(logging.ERROR)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_is_right_and_the_exact_one_is_one_step(approximate, tmp_path):
    values, layer = torch.linspace(-4, 4, 50), torch.nn.GELU(approximate)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    graph = trace(layer, (values,), ["x"], ["y"]).SerializeToString()
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    np.testing.assert_allclose(session.run(None, {"x": values.numpy()})[0], layer(values), atol=1e-5)
    steps = [node.op_type for node in onnx.load(tmp_path / "optimised.onnx").graph.node]
    assert steps == ["Gelu"] or approximate == "tanh"
