import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from onnxruntime import quantization
from PIL import Image

from adaptctl.data.images import Preprocessing, load_pixels
from adaptctl.errors import CheckFailed, InputError
from adaptctl.models.importers import hub_configs
from adaptctl.models.importers.onnx_file.graphs import Builder
from adaptctl.models.importers.onnx_file.head import Head
from adaptctl.models.importers.onnx_file.reading import read_onnx_classifier
from adaptctl.runtime.classifier import OnnxClassifier

SAMPLES = Path(__file__).parents[1] / "samples" / "version-1"
CLASSES = ["a", "b", "c"]
MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)
STATED = {"mean": MEAN, "std": STD}
SIDE, WIDTH = 8, 6


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    for index in range(5):
        coarse = Image.fromarray(random.integers(0, 256, (2, 2, 3), dtype=np.uint8))
        coarse.resize((20 + index, 17), Image.Resampling.BILINEAR).save(folder / f"{index}.png")
    return sorted(folder.iterdir())


class Net(Builder):
    """A graph with the input `x`. Its weights are random."""

    def __init__(self, shape=("n", 3, SIDE, SIDE), element=TensorProto.FLOAT, dtype=np.float32):
        super().__init__(
            helper.make_graph([], "net", [helper.make_tensor_value_info("x", element, shape)], []), ""
        )
        self._prefix, self._random, self._dtype = "/head/", np.random.default_rng(0), dtype

    def weights(self, *shape):
        return self._random.normal(0, 0.5, shape).astype(self._dtype)

    def maps(self, source="x", channels=3):
        return self.add("Relu", self.add("Conv", source, self.weights(WIDTH, channels, 3, 3)))

    def pooled(self, *source):
        return self.add("Flatten", self.add("GlobalAveragePool", self.maps(*source)))

    def linear(self, source, outputs=3, inputs=WIDTH):
        return self.add("Gemm", source, self.weights(outputs, inputs), self.weights(outputs), transB=1)

    def dense(self, source, outputs=3, inputs=WIDTH):
        return self.add(
            "Add", self.add("MatMul", source, self.weights(inputs, outputs)), self.weights(outputs)
        )

    def pointwise(self, source):
        return self.add("Conv", source, self.weights(3, WIDTH, 1, 1), self.weights(3))

    def norm(self, source, width):
        return self.add("BatchNormalization", source, *self.weights(3, width), np.exp(self.weights(width)))

    def save(self, folder, *outputs, opset=17, metadata=None, **options):
        self.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        model = helper.make_model(self.graph, ir_version=8, opset_imports=[helper.make_opsetid("", opset)])
        helper.set_model_props(model, metadata or {})
        folder.mkdir(exist_ok=True)
        onnx.save(onnx.shape_inference.infer_shapes(model), folder / "model.onnx", **options)
        return folder / "model.onnx"


def plain(folder, shape=("n", 3, SIDE, SIDE), **options):
    net = Net(shape)
    return net.save(folder, net.linear(net.pooled()), **options)


def run(model, **feed):
    content = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"]).run(None, feed)[0]


def softmax(logits):
    powers = np.exp(logits.reshape(len(logits), -1).astype(float))
    return powers / powers.sum(axis=1, keepdims=True)


def normalised(pixels):
    return ((pixels / 255 - MEAN) / STD).astype(np.float32).transpose(0, 3, 1, 2)


def answers(parts, images):
    onnx.checker.check_model(parts.trunk, full_check=True)
    pixels = np.stack([load_pixels(image, parts.preprocessing) for image in images])
    return pixels, softmax(run(parts.trunk, pixels=pixels) @ parts.weight.T + parts.bias)


def assert_agrees(parts, file, images, feed=normalised, finish=softmax, within=1e-5):
    pixels, found = answers(parts, images)
    expected = np.concatenate([finish(run(file, x=feed(one[None]))) for one in pixels])
    assert np.abs(found - expected).max() < within
    assert parts.largest_difference < within


def operators(parts):
    return {node.op_type for node in parts.trunk.graph.node}


HEADS = {
    "gemm": (
        WIDTH,
        lambda n: n.add("Gemm", n.pooled(), n.weights(WIDTH, 3), n.weights(1, 3), alpha=0.5, beta=2.0),
    ),
    "matmul": (WIDTH, lambda n: n.add("MatMul", n.pooled(), n.weights(WIDTH, 3))),
    "matmul and add": (WIDTH, lambda n: n.dense(n.pooled())),
    "computed weight": (
        WIDTH,
        lambda n: n.add("MatMul", n.pooled(), n.add("Transpose", n.weights(3, WIDTH))),
    ),
    "conv after pool": (WIDTH, lambda n: n.pointwise(n.add("GlobalAveragePool", n.maps()))),
    "conv before pool": (WIDTH, lambda n: n.add("GlobalAveragePool", n.norm(n.pointwise(n.maps()), 3))),
    "channels last": (
        WIDTH,
        lambda n: n.add("ReduceMean", n.dense(n.add("Transpose", n.maps(), perm=[0, 2, 3, 1])), axes=[1, 2]),
    ),
    "squeezenet": (3, lambda n: n.add("GlobalAveragePool", n.add("Relu", n.pointwise(n.maps())))),
    "linear chain": (
        WIDTH,
        lambda n: n.add("Div", n.linear(n.norm(n.dense(n.pooled(), 4), 4), 3, 4), np.float32(2)),
    ),
    "hidden layer": (4, lambda n: n.linear(n.add("Tanh", n.linear(n.pooled(), 4)), 3, 4)),
    "two heads": (
        2 * WIDTH,
        lambda n: n.add("Mul", n.add("Add", n.linear(n.pooled()), n.dense(n.pooled())), np.float32(0.5)),
    ),
    "trailing steps": (
        WIDTH,
        lambda n: n.add(
            "Cast",
            n.add("Reshape", n.add("LogSoftmax", n.add("Dropout", n.linear(n.pooled()))), [-1, 1, 3]),
            to=TensorProto.DOUBLE,
        ),
    ),
}


@pytest.mark.parametrize("kind", HEADS)
def test_a_head_is_folded_into_one_layer(kind, tmp_path, images):
    (width, build), net = HEADS[kind], Net()
    file = net.save(tmp_path, build(net))
    parts = read_onnx_classifier(file, CLASSES, STATED, images)
    assert (parts.weight.shape, parts.weight.dtype, parts.bias.dtype) == ((3, width), np.float32, np.float32)
    assert_agrees(parts, file, images)


@pytest.mark.parametrize("last", ["Sigmoid", "Identity"])
def test_one_score_is_the_second_of_two_classes(last, tmp_path, images):
    net = Net()
    file = net.save(tmp_path, net.add(last, net.linear(net.pooled(), 1)))

    def both(score):
        second = score if last == "Sigmoid" else 1 / (1 + np.exp(-score))
        return np.hstack([1 - second, second])

    assert_agrees(read_onnx_classifier(file, ["no", "yes"], STATED, images), file, images, finish=both)


def test_the_class_scores_are_picked_among_outputs(tmp_path, images):
    net = Net()
    pooled = net.pooled()
    auxiliary = net.add("Identity", net.linear(pooled), output="aux_logits")
    scores = net.add("Softmax", net.linear(pooled))
    file = net.save(tmp_path, pooled, auxiliary, net.linear(pooled, 5), scores)
    pixels, found = answers(read_onnx_classifier(file, CLASSES, STATED, images), images)
    expected = onnxruntime.InferenceSession(file).run([scores], {"x": normalised(pixels)})[0]
    assert np.allclose(found, expected, atol=1e-5)


def test_fp16(tmp_path, images):
    net = Net(element=TensorProto.FLOAT16, dtype=np.float16)
    file = net.save(tmp_path, net.add("Softmax", net.linear(net.pooled())))
    parts = read_onnx_classifier(file, CLASSES, STATED, images)
    assert_agrees(parts, file, images, lambda pixels: normalised(pixels).astype(np.float16), np.asarray, 3e-3)


@pytest.mark.parametrize("way", ["QDQ", "QOperator", "dynamic"])
@pytest.mark.parametrize("layer", [Net.linear, Net.dense])
def test_a_quantised_head_is_cut_behind_its_hidden_relu(way, layer, tmp_path, images):
    net, file = Net(), tmp_path / "int8.onnx"
    hidden = net.add("Relu", net.linear(net.pooled(), 9))
    source = net.save(tmp_path, net.add("Softmax", layer(net, hidden, 3, 9)))
    if way == "dynamic":
        quantization.quantize_dynamic(source, file, weight_type=quantization.QuantType.QUInt8)
    else:
        exact = read_onnx_classifier(source, CLASSES, STATED, images)
        feeds = iter([{"x": normalised(answers(exact, images)[0])}])
        quantization.quantize_static(
            source,
            file,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            quantization.QuantFormat[way],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    parts = read_onnx_classifier(file, CLASSES, STATED, images)
    assert parts.weight.shape == (3, 9)
    assert_agrees(parts, file, images, finish=np.asarray, within=1e-5 if way == "dynamic" else 0.03)


@pytest.mark.parametrize(("dtype", "shift"), [(np.uint8, 0), (np.int8, 128)])
def test_integer_input_and_output_need_no_mean(dtype, shift, tmp_path, images):
    net = Net(("n", SIDE, SIDE, 3), helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    real = net.add("DequantizeLinear", "x", np.float32(1 / 128), dtype(128 - shift))
    scores = net.add("Softmax", net.linear(net.pooled(net.add("Transpose", real, perm=[0, 3, 1, 2]))))
    file = net.save(tmp_path, net.add("QuantizeLinear", scores, np.float32(1 / 256), dtype(-shift)))
    for stated in ({}, {"mean": (128 / 255,) * 3, "std": (128 / 255,) * 3}):
        assert_agrees(
            read_onnx_classifier(file, CLASSES, stated, images),
            file,
            images,
            lambda pixels: (pixels.astype(int) - shift).astype(dtype),
            lambda scores: (scores.astype(int) + shift) / 256,
            within=0.005,
        )


def test_a_wide_graph_that_scales_its_own_pixels(tmp_path, images):
    net = Net(("n", SIDE, 12, 3))
    scaled = net.add("Transpose", net.add("Mul", "x", np.float32(1 / 255)), perm=[0, 3, 1, 2])
    file = net.save(tmp_path, net.linear(net.pooled(scaled)))
    parts = read_onnx_classifier(file, CLASSES, {}, images)
    assert parts.preprocessing.shape() == (SIDE, 12)
    assert_agrees(parts, file, images, np.float32)


def test_grey_and_bgr_are_inside_the_trunk(tmp_path, images):
    file = plain(tmp_path)
    parts = read_onnx_classifier(file, CLASSES, STATED | {"bgr": True}, images)
    assert_agrees(parts, file, images, lambda pixels: normalised(pixels)[:, ::-1].copy())
    net = Net(("n", 1, SIDE, SIDE))
    file = net.save(tmp_path, net.linear(net.pooled("x", 1)))
    parts = read_onnx_classifier(file, CLASSES, {"mean": (0, 0, 0), "std": (1, 1, 1)}, images)
    assert parts.preprocessing.grey
    assert_agrees(
        parts, file, images, lambda one: np.float32(Image.fromarray(one[0]).convert("L"))[None, None] / 255
    )


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("has_token", [False, True])
def test_a_fixed_batch_becomes_free(batch, has_token, tmp_path, images):
    net = Net((batch, 3, SIDE, SIDE))
    features = net.add("Reshape", net.pooled(), [batch, -1])
    if has_token:
        features = net.add("Concat", features, np.ones((batch, 1), np.float32), axis=1)
    file = net.save(tmp_path, net.linear(features, 3, WIDTH + has_token))
    parts = read_onnx_classifier(file, CLASSES, STATED, images)
    assert ("Scan" in operators(parts)) == has_token
    assert_agrees(
        parts, file, images, lambda one: normalised(one.repeat(batch, 0)), lambda out: softmax(out[:1])
    )


def test_the_trunk_holds_nothing_else(tmp_path, images):
    net = Net()
    weight = net.add("Constant", value=onnx.numpy_helper.from_array(net.weights(WIDTH, 3, 3, 3), "secret"))
    maps = net.add("Relu", net.add("Conv", "x", weight, output="probabilities"), output="pixels")
    scores = net.linear(net.add("Flatten", net.add("GlobalAveragePool", maps)))
    for node in net.graph.node:
        node.doc_string = node.name = f"secret{node.output[0]}"
    file = net.save(tmp_path, scores, opset=9, metadata={"note": "secret"})
    parts = read_onnx_classifier(file, CLASSES, STATED, images)
    graph, content = parts.trunk.graph, parts.trunk.SerializeToString()
    assert not any(word in content for word in (b"secret", b"/head/", b"probabilities"))
    assert [one.name for one in (*graph.input, *graph.output)] == ["pixels", "features"]
    assert {one.name for one in graph.initializer} <= {name for node in graph.node for name in node.input}
    assert not operators(parts) & {"Gemm", "Constant"}
    assert parts.trunk.opset_import[0].version >= 11
    assert_agrees(parts, file, images)


def test_external_data_is_taken_in_or_named(tmp_path, images):
    file = plain(tmp_path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    parts = read_onnx_classifier(file, CLASSES, STATED, images)
    assert_agrees(parts, file, images)
    (tmp_path / "weights.bin").write_bytes(b"short")
    with pytest.raises(InputError, match=r"cannot be read from .*weights\.bin"):
        read_onnx_classifier(file, CLASSES, STATED, images)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(InputError, match=r"weights\.bin, which is missing"):
        read_onnx_classifier(file, CLASSES, STATED, images)
    assert answers(parts, images)[1].shape == (5, 3)


@pytest.mark.parametrize("kept", [0, 300])
def test_a_damaged_file(kept, tmp_path, images):
    file = plain(tmp_path)
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(InputError, match="damaged"):
        read_onnx_classifier(file, CLASSES, STATED, images)


REFUSED = {
    "comes from Relu": lambda n: n.pooled(),
    "segmenter": lambda n: n.pointwise(n.maps()),
    "detector": lambda n: n.add("Reshape", n.maps(), [0, WIDTH, -1]),
    "several labels": lambda n: n.add("Sigmoid", n.linear(n.pooled())),
    "comes from ArgMax": lambda n: n.add("ArgMax", n.linear(n.pooled()), axis=1),
    "by its name an embedding": lambda n: n.add("Identity", n.linear(n.pooled()), output="image_embeds"),
    "scores 4 classes, but the class list has 3": lambda n: n.linear(n.pooled(), 4),
    "onnxruntime cannot run": lambda n: n.linear(n.pooled(), 3, WIDTH + 1),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_graph_without_a_head_is_refused_with_the_reason(reason, tmp_path, images):
    net = Net()
    with pytest.raises(InputError, match=reason):
        read_onnx_classifier(net.save(tmp_path, REFUSED[reason](net)), CLASSES, {}, images)


def test_a_table_model_is_refused(tmp_path, images):
    net = Net(("n", WIDTH))
    with pytest.raises(InputError, match=r"float \[\?, 6\], which is not a batch of images"):
        read_onnx_classifier(net.save(tmp_path, net.linear("x")), None, {}, images)


def test_one_error_asks_for_exactly_what_is_missing(tmp_path, images):
    def asked(classes, stated):
        with pytest.raises(InputError) as caught:
            read_onnx_classifier(file, classes, stated, images)
        return [
            line.split(":")[0].strip() for line in str(caught.value).splitlines() if line.startswith("  --")
        ]

    file = plain(tmp_path, ("n", 3, "height", "width"))
    assert asked(None, {}) == ["--classes", "--size", "--mean and --std"]
    assert asked(CLASSES, {"size": 9, "mean": MEAN}) == ["--std"]
    assert_agrees(read_onnx_classifier(file, CLASSES, STATED | {"size": 9}, images), file, images)


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        ({"size": 9}, "Leave out --size"),
        ({"std": (0, 1, 1)}, "greater than 0"),
        ({"mean": (124, 117, 104)}, "Divide yours by 255"),
        ({"interpolation": "smooth"}, "interpolation"),
    ],
)
def test_bad_options(stated, words, tmp_path, images):
    with pytest.raises(InputError, match=words):
        read_onnx_classifier(plain(tmp_path), CLASSES, STATED | stated, images)


def test_the_check_finds_a_slightly_wrong_layer(tmp_path, images, monkeypatch):
    right = Head.bias.fget
    monkeypatch.setattr(Head, "bias", property(lambda head: right(head) + np.float32([0.02, 0, 0])))
    with pytest.raises(CheckFailed, match="more than rounding"):
        read_onnx_classifier(plain(tmp_path), CLASSES, STATED, images)


def test_ultralytics_metadata_and_what_beats_it(tmp_path, images):
    metadata = {"task": "classify", "imgsz": "[12, 12]", "names": "{0: 'cat', 1: 'dog', 2: \"o'possum\"}"}
    file = plain(tmp_path, ("n", 3, "height", "width"), metadata=metadata)
    parts = read_onnx_classifier(file, None, {}, images)
    assert parts.classes == ["cat", "dog", "o'possum"]
    found = parts.preprocessing
    assert (found.size, found.resize, found.keep_aspect, found.std) == (12, 12, True, (1, 1, 1))
    assert (found.reduced_decoding, found.stretch) == (False, "robust")
    parts = read_onnx_classifier(file, CLASSES, STATED, images)
    assert parts.classes == CLASSES
    assert_agrees(parts, file, images)


def test_common_metadata_keys(tmp_path, images):
    metadata = {"Labels": "a, b, c", "mean": "127.5, 102, 76.5", "std": "[51, 63.75, 76.5]"}
    file = plain(tmp_path, metadata=metadata)
    parts = read_onnx_classifier(file, None, {}, images)
    assert parts.classes == CLASSES
    assert_agrees(parts, file, images)


def test_a_hugging_face_export_is_read_from_the_folder_above(tmp_path, images):
    file = plain(tmp_path / "onnx", ("n", "channels", "height", "width"))
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {"1": "crane", "0": "crane", "2": "owl"}}))
    processor = {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 14, "crop_pct": 0.875}
    processor |= {"do_normalize": True, "image_mean": MEAN, "image_std": STD}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    parts = read_onnx_classifier(file, None, {}, images)
    assert parts.classes == ["crane 0", "crane 1", "owl"]
    assert (parts.preprocessing.size, parts.preprocessing.resize) == (14, 16)
    assert_agrees(parts, file, images)


@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        ("ViT", {"size": 224}, (224, 224, False, "bilinear")),
        ("ConvNext", {"size": {"shortest_edge": 384}, "crop_pct": 0.875}, (384, 384, False, "bicubic")),
        ("DeiT", {"size": {"height": 256, "width": 256}, "crop_size": 224}, (224, 256, False, "bicubic")),
        (
            "Bit",
            {"size": {"shortest_edge": 256}, "crop_size": 224, "resample": 2},
            (224, 256, True, "bilinear"),
        ),
        ("Beit", {"size": 256, "crop_size": 224, "do_center_crop": False}, (256, 256, False, "bicubic")),
    ],
)
def test_hugging_face_processors(kind, settings, expected, tmp_path):
    processor = settings | {"image_processor_type": f"{kind}ImageProcessor"}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    found = hub_configs.preprocessing_in(tmp_path)
    assert tuple(found[key] for key in ("size", "resize", "keep_aspect", "interpolation")) == expected


def test_a_timm_config_and_made_up_labels(tmp_path):
    assert hub_configs.preprocessing_in(tmp_path) is None
    config = {"input_size": [3, 224, 224], "crop_pct": 0.95, "interpolation": "bicubic"} | STATED
    labels = {"0": "LABEL_0", "1": "LABEL_1"}
    (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": config, "id2label": labels}))
    expected = {"size": 224, "resize": 235, "keep_aspect": True, "interpolation": "bicubic"}
    assert hub_configs.preprocessing_in(tmp_path) == expected | STATED
    assert hub_configs.classes_in(tmp_path) is None


def test_an_older_file_of_adaptctls_own(images):
    original = OnnxClassifier(SAMPLES / "model.onnx", "cpu")
    parts = read_onnx_classifier(SAMPLES / "model.onnx", None, {}, images)
    assert (parts.classes, parts.weight.shape) == (["bar", "cross", "ring"], (3, 200))
    assert parts.preprocessing == original.description.preprocessing
    assert np.allclose(answers(parts, images)[1], list(original.probabilities(images)), atol=1e-5)
    with pytest.raises(InputError, match="it is a detector"):
        read_onnx_classifier(SAMPLES / "detector.onnx", None, {}, images)


@pytest.mark.parametrize("keep_aspect", [False, True])
def test_pixels_for_a_wide_model(keep_aspect):
    square = Preprocessing(size=8, resize=10, keep_aspect=keep_aspect, interpolation="nearest", **STATED)
    wide = square.replace(width=16)
    assert "width" not in square.model_dump()
    assert Preprocessing.model_validate(wide.model_dump()) == wide
    values = np.random.default_rng(0).integers(0, 256, (30 if keep_aspect else 10, 20, 3), dtype=np.uint8)
    top = (len(values) - 8) // 2
    assert np.array_equal(load_pixels(Image.fromarray(values), wide), values[top : top + 8, 2:18])
    assert load_pixels(Image.fromarray(values), wide, wide.resize).shape == (10, 20, 3)


def test_another_programs_config_does_not_stop_an_import(tmp_path, images, caplog):
    file = plain(tmp_path)
    (tmp_path / "config.json").write_text("// not JSON")
    assert_agrees(read_onnx_classifier(file, CLASSES, STATED, images), file, images)
    assert "config.json is not valid JSON" in caplog.text


def test_scores_that_the_original_clips_are_reported(tmp_path, images, caplog):
    net, rounding = Net(), (np.float32(0.001), np.int8(0))
    integers = net.add("QuantizeLinear", net.linear(net.pooled()), *rounding)
    file = net.save(tmp_path, net.add("DequantizeLinear", integers, *rounding))
    assert read_onnx_classifier(file, CLASSES, STATED, images).largest_difference > 0.02
    assert "rounds and clips" in caplog.text
