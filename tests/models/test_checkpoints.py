import argparse
import collections
import enum
import logging
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn
from torchvision import models
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

from adaptctl.artifacts.description import Architecture
from adaptctl.errors import CheckFailed, InputError
from adaptctl.models.classifier import Trunk
from adaptctl.models.importers.checkpoint import classifiers
from adaptctl.models.importers.checkpoint.detectors import convert_detector
from adaptctl.models.importers.checkpoint.reading import read_state
from adaptctl.models.weights import classifier_of

WIDTH = 96  # of test_resnet's features


class AttributeDict(dict):
    pass


class Steps(list):
    pass


class Phase(enum.Enum):
    FIT = 1


class Call:
    def __init__(self, function, argument):
        self.reduced = function, (argument,)

    def __reduce__(self):
        return self.reduced


@pytest.fixture(autouse=True)
def seeded_and_logged(caplog):
    torch.manual_seed(0)
    caplog.set_level(logging.INFO, "adaptctl")


def small(classes=3, **replaced):
    network = timm.create_model("test_resnet", num_classes=classes)
    for name, module in replaced.items():
        setattr(network, name, module)
    return network


def chain(**modules):
    return nn.Sequential(collections.OrderedDict(modules))


def under(prefix, network):
    return {prefix + name: value for name, value in network.state_dict().items()}


def norm(width):
    layer = nn.BatchNorm1d(width)
    layer.running_mean.normal_()
    return layer


def imported(tmp_path, saved, arch="test_resnet", **stated):
    torch.save(saved, tmp_path / "w.ckpt")
    return classifiers.convert(read_state(tmp_path / "w.ckpt"), arch, 3, stated | {"size": 32})


def assert_same_logits(weights, original):
    pixels = torch.randint(256, (4, 32, 32, 3), dtype=torch.uint8)
    with torch.no_grad():
        expected = Trunk(original, weights.preprocessing).eval()(pixels)
        torch.testing.assert_close(classifier_of(weights, takes_pixels=True)(pixels), expected)


def test_a_lightning_checkpoint_with_all_that_training_leaves_in_it(tmp_path, caplog):
    network = small()
    settings = {
        "args": argparse.Namespace(lr=0.1, data=Path("data")),
        "best": np.float64(0.5),
        "weights": np.ones(3),
        "by_phase": {Phase.FIT: Steps([1, 2])},
        "recent": collections.deque([0.5]),
        "counts": collections.defaultdict(list, a=[1]),
        "criterion": nn.CrossEntropyLoss(torch.ones(3)),
    }
    extra = {"criterion.weight": torch.ones(3), "ce.weight": torch.ones(3), "seen": torch.ones(7)}
    saved = {
        "state_dict": under("ema.module.", small()) | under("net._orig_mod.", network) | extra,
        "hyper_parameters": AttributeDict(settings),
        "callbacks": {"ModelCheckpoint": {"best_model_score": torch.tensor(0.5)}},
        "optimizer": {"state": {0: {"exp_avg": torch.ones(4)}}},
    }
    assert_same_logits(imported(tmp_path, saved), network)
    took, unrelated, unknown = caplog.records
    assert "under 'state_dict.net._orig_mod.', not under 'state_dict.ema.'" in took.message
    assert "state_dict.criterion.weight, state_dict.ce.weight." in unrelated.message
    assert (unknown.levelname, "state_dict.seen" in unknown.message) == ("WARNING", True)


def test_the_format_before_zip_is_refused_with_a_remedy_that_works(tmp_path):
    saved = {"args": argparse.Namespace(lr=0.1), "model": {"w": torch.ones(2)}}
    torch.save(saved, tmp_path / "w.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(InputError, match=r"before 1\.6.*save it again"):
        read_state(tmp_path / "w.pt")
    torch.save(torch.load(tmp_path / "w.pt", "cpu", weights_only=False), tmp_path / "new.pt")
    assert list(read_state(tmp_path / "new.pt")) == ["model.w"]


def test_no_pickled_call_is_ever_run(tmp_path):
    mark, file = tmp_path / "ran", tmp_path / "w.pt"
    torch.save({"w": torch.ones(2), "x": Call(os.system, f"touch {mark}")}, file)
    with pytest.raises(InputError, match="could run code"):
        read_state(file)
    for call in (Call(subprocess.call, ["touch", str(mark)]), Call(exec, f"open({str(mark)!r}, 'w')")):
        torch.save({"w": torch.ones(2), "x": call}, file)
        assert list(read_state(file)) == ["w"]
    assert not mark.exists()


def two_layers(*between, width=WIDTH):
    return nn.Sequential(nn.Linear(width, 8), *between, nn.Linear(8, 3))


def with_classifier(network, classifier):
    network.classifier = classifier
    return network


HEADS = {
    "dropout": (lambda: small(fc=two_layers(nn.ReLU(), nn.Dropout())), "relu"),
    "norm first": (lambda: small(fc=two_layers(norm(8), nn.SiLU(), nn.Dropout())), "silu"),
    "norm second": (lambda: small(fc=two_layers(nn.GELU(), norm(8), nn.Dropout())), "gelu"),
    "no gap": (lambda: small(fc=two_layers(norm(8))), None),
    "only dropout": (lambda: small(fc=two_layers(nn.Dropout())), "none"),
    "layer norm": (
        lambda: small(fc=nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3, bias=False))),
        None,
    ),
    "separate": (lambda: chain(backbone=small(0), head=nn.Linear(WIDTH, 3)), None),
    "separate, deep": (lambda: chain(backbone=small(0), classifier=two_layers(nn.Tanh())), "tanh"),
    "named": (lambda: chain(net=small(0), b=nn.Linear(WIDTH, 8), act=nn.ReLU(), a=nn.Linear(8, 3)), "relu"),
    "on the logits": (lambda: chain(net=small(20), act=nn.LeakyReLU(), out=nn.Linear(20, 3)), "leaky_relu"),
    "children": (
        lambda: chain(features=nn.Sequential(*list(small().children())[:-1]), head=nn.Linear(WIDTH, 3)),
        None,
    ),
}


@pytest.mark.parametrize(("build", "activation"), HEADS.values(), ids=HEADS)
def test_a_head_gives_its_own_logits(tmp_path, build, activation):
    network = build()
    stated = {"head_activation": activation} if activation else {}
    weights = imported(tmp_path, network.state_dict(), **stated)
    assert_same_logits(weights, network)
    assert Architecture.model_validate_json(weights.architecture.to_json()) == weights.architecture


def test_a_whole_classifier_that_was_replaced(tmp_path):
    network = with_classifier(models.mobilenet_v3_small(), two_layers(nn.ReLU(), width=576))
    weights = imported(tmp_path, network.state_dict(), "mobilenet_v3_small", head_activation="relu")
    assert_same_logits(weights, network)


def test_ten_layers_keep_their_order_in_a_file_that_sorts_by_name(tmp_path):
    squares = (layer for _ in range(5) for layer in (nn.Linear(8, 8), nn.Tanh()))
    network = small(fc=two_layers(nn.Tanh(), *squares))
    save_file(network.state_dict(), tmp_path / "w.safetensors")
    stated = {"size": 32, "head_activation": "tanh"}
    assert_same_logits(
        classifiers.convert(read_state(tmp_path / "w.safetensors"), "test_resnet", 3, stated), network
    )


def test_a_head_saved_apart_and_a_last_layer_that_is_never_called(tmp_path, caplog):
    body, head = small(20), nn.Linear(WIDTH, 3)
    weights = imported(tmp_path, {"model": body.state_dict(), "head": head.state_dict()})
    body.fc = head
    assert_same_logits(weights, body)
    assert "model.fc.weight" in caplog.text
    assert "hidden_layers" not in weights.architecture.model_dump(), "stored model ids hash the dump"


REFUSALS = {
    "Give --head-activation": lambda: small(fc=two_layers(nn.ReLU())).state_dict(),
    "fc.1.weight in its head": lambda: small(fc=two_layers(nn.PReLU())).state_dict(),
    "head.1.weight in its head": lambda: under("net.", small(0)) | under("head.", two_layers(nn.PReLU())),
    "not one chain": lambda: under("net.", small()) | under("other.", nn.Linear(WIDTH, 5)),
    "no last layer": lambda: small(0).state_dict(),
    "more than once": lambda: under("left.", small()) | under("right.", small()),
    "no place for stem": lambda: under("net.", small()) | under("stem.", nn.Conv2d(3, 3, 1)),
    "no place for temperature": lambda: under("net.", small()) | {"temperature": torch.tensor(2.0)},
    "--mean and --std": lambda: under("net.", small()) | {"mean": torch.ones(3)},
    "extra, such as layer1.9": lambda: small().state_dict() | under("layer1.9.", nn.Linear(3, 3)),
    "before the activation or after": lambda: chain(
        net=small(0), fc1=nn.Linear(WIDTH, 8), bn=norm(8), fc2=nn.Linear(8, 3)
    ).state_dict(),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_nothing_that_decides_the_answers_is_dropped_or_guessed(tmp_path, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, REFUSALS[cause]())


@pytest.mark.parametrize(("activation", "cause"), [("relu", "has no place for"), ("rleu", "Unknown")])
def test_an_activation_that_cannot_be_used(tmp_path, activation, cause):
    with pytest.raises(InputError, match=f"{cause} --head-activation"):
        imported(tmp_path, small().state_dict(), head_activation=activation)


def test_a_model_that_is_rebuilt_otherwise_fails_the_check(tmp_path, monkeypatch):
    def rebuild(architecture, usual=classifiers.empty_backbone):
        network = usual(architecture)
        network.fc[1] = nn.Tanh()
        return network

    monkeypatch.setattr(classifiers, "empty_backbone", rebuild)
    with pytest.raises(CheckFailed, match="logits differ"):
        imported(tmp_path, small(fc=two_layers(nn.ReLU())).state_dict(), head_activation="relu")


def test_a_detector_under_a_prefix_beside_its_average():
    network = fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None, num_classes=3)
    average = {name: value * 0 for name, value in under("ema.", network).items()}
    state = average | under("detector.", network) | {"criterion.weight": torch.ones(3)}
    _, weights = convert_detector(state, "fasterrcnn_mobilenet_v3_large_320_fpn", ["a", "b"], {})
    (scores,) = (value for name, value in weights.tensors.items() if name.endswith("cls_score.weight"))
    np.testing.assert_array_equal(scores, network.roi_heads.box_predictor.cls_score.weight.detach())
