import json

import numpy as np
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import save_file
from scenes import CLASSES
from torch import nn
from torchvision import models, transforms

import adaptctl
from adaptctl.data.class_lists import read_class_list

NAMES = ["ring", "bar", "cross"]  # not sorted: the file's order must hold


@pytest.fixture
def classes(tmp_path):
    (tmp_path / "classes.txt").write_text("\n".join(NAMES))
    return tmp_path / "classes.txt"


@pytest.fixture
def photos(tmp_path):
    random = np.random.default_rng(0)
    paths = [tmp_path / f"photo-{index}.jpg" for index in range(3)]
    for path, shape in zip(paths, [(901, 640), (300, 533), (70, 70)], strict=True):
        Image.fromarray(random.integers(0, 256, (9, 9, 3), dtype=np.uint8)).resize(shape).save(path)
    return paths


def assert_predicts_as_before(model, network, view, photos, tmp_path):
    with torch.no_grad():
        expected = network.eval()(torch.stack([view(Image.open(path)) for path in photos])).softmax(dim=1)
    exported = adaptctl.OnnxClassifier(adaptctl.export_onnx(model, tmp_path / "m.onnx").file)
    assert exported.classes == NAMES
    assert expected.std(dim=0).max() > 1e-3, "the photos must matter, or any preprocessing would pass"
    np.testing.assert_allclose(list(exported.probabilities(photos)), expected, atol=2e-5)


def test_a_torchvision_training_checkpoint(cli, classes, photos, site_images, tmp_path):
    torch.manual_seed(0)
    network = models.resnet18()
    network.fc = nn.Sequential(nn.Dropout(), nn.Linear(512, 3))
    state = {f"module.{name}": value for name, value in network.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": state}, tmp_path / "best.pt")
    command = (
        "import",
        tmp_path / "best.pt",
        "--arch",
        "resnet18",
        "--classes",
        classes,
        "--out",
        tmp_path / "m",
    )
    assert cli(*command, "--json").json["library"] == "torchvision"
    view = models.ResNet18_Weights.IMAGENET1K_V1.transforms()
    assert_predicts_as_before(tmp_path / "m", network, view, photos, tmp_path)
    assert cli("validate", tmp_path / "m").code == 2


def test_hidden_layers_last_through_adaptation_and_export(classes, photos, site_images, tmp_path):
    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=0)
    network.fc = nn.Sequential(nn.Linear(96, 8), nn.BatchNorm1d(8), nn.Linear(8, 3))
    network.fc[1].running_var.fill_(0.01)
    save_file(network.state_dict(), tmp_path / "w.safetensors")
    adaptctl.import_model(tmp_path / "w.safetensors", tmp_path / "m", arch="test_resnet", classes=classes)
    view = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    assert_predicts_as_before(tmp_path / "m", network, view, photos, tmp_path)
    changes = {"trainable": "last-blocks", "epochs": 1, "min_steps": 0}
    adaptctl.adapt(tmp_path / "m", site_images, tmp_path / "a", settings=changes, guard=False)
    assert adaptctl.export_onnx(tmp_path / "a", tmp_path / "a.onnx").verified_on == "site"


def test_a_timm_model_with_timms_own_preprocessing(classes, photos, tmp_path):
    torch.manual_seed(0)
    network = timm.create_model("test_vit", num_classes=3)
    save_file(network.state_dict(), tmp_path / "w.safetensors")
    adaptctl.import_model(tmp_path / "w.safetensors", tmp_path / "m", arch="test_vit", classes=classes)
    view = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    assert_predicts_as_before(tmp_path / "m", network, view, photos, tmp_path)


def test_stated_preprocessing_and_adaptation_with_no_source_data(cli, classes, photos, site_images, tmp_path):
    torch.manual_seed(0)
    network = models.shufflenet_v2_x0_5(num_classes=3)
    for layer in network.modules():
        layer.momentum = None
    network(torch.randn(8, 3, 40, 40))  # statistics under which the signal survives
    torch.save(network.state_dict(), tmp_path / "w.pth")
    options = (
        "--arch shufflenet_v2_x0_5 --size 40 --squeeze --interpolation bicubic --mean .1 .2 .3 --std .5 .6 .7"
    )
    assert (
        cli(
            "import", tmp_path / "w.pth", "--classes", classes, "--out", tmp_path / "m", *options.split()
        ).code
        == 0
    )
    view = transforms.Compose(
        [
            transforms.Resize((40, 40), transforms.InterpolationMode.BICUBIC),
            transforms.ToTensor(),
            transforms.Normalize((0.1, 0.2, 0.3), (0.5, 0.6, 0.7)),
        ]
    )
    assert_predicts_as_before(tmp_path / "m", network, view, photos, tmp_path)
    for level in ("head", "last-blocks"):
        changes = {"trainable": level, "epochs": 1, "min_steps": 0}
        adaptctl.adapt(tmp_path / "m", site_images, tmp_path / level, settings=changes, guard=False)
        assert adaptctl.export_onnx(tmp_path / level, tmp_path / f"{level}.onnx").verified_on == "site"


@pytest.mark.parametrize(
    ("saved", "arch", "cause"),
    [
        (lambda network: network, "test_resnet", "holds Python objects"),
        (lambda network: {"epoch": 1}, "test_resnet", "no state dict"),
        (lambda network: network.state_dict(), "test_resnet", "4 outputs, but the class list has 3"),
        (lambda network: network.state_dict(), "test_vit", "missing or extra"),
        (lambda network: network.state_dict(), "resnet19", "Unknown --arch"),
        (lambda network: network.state_dict(), "squeezenet1_1", "does not end in a linear layer"),
    ],
)
def test_what_does_not_fit_is_named(cli, classes, tmp_path, saved, arch, cause):
    torch.save(saved(timm.create_model("test_resnet", num_classes=4)), tmp_path / "w.pt")
    outcome = cli("import", tmp_path / "w.pt", "--arch", arch, "--classes", classes, "--out", tmp_path / "m")
    assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
    assert not list(tmp_path.glob("m*"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.txt", "\ufeffbar\r\n\r\n cross \r\nring\r\n"),
        ("c.csv", '1;"cross"\n0;"bar"\n2;"ring"\n;\n'),
        ("c.JSON", '["bar", "cross", "ring"]'),
        ("c.json", '{"ring": 2, "bar": 0, "cross": 1}'),
        ("c.json", '{"2": "ring", "0": "bar", "1": "cross"}'),
    ],
)
def test_class_lists_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_class_list(tmp_path / name) == list(CLASSES)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.recursive(
        st.none() | st.integers(0, 2) | st.text(max_size=2),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("01a", max_size=1), inner),
        max_leaves=5,
    )
)
def test_any_json_is_a_list_of_distinct_names_or_refused(tmp_path_factory, tree):
    file = tmp_path_factory.getbasetemp() / "any.json"
    file.write_text(json.dumps(tree))
    try:
        names = read_class_list(file)
    except adaptctl.InputError as error:
        assert "any.json" in str(error)
    else:
        stated = [name for name in names if not name.startswith("N/A")]  # which fills a gap in the indices
        assert len(set(names)) == len(names) > 1 and len(stated) == len(tree)
