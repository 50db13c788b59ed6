"""Feature packs, and the losses of the methods that see the source. test_methods.py runs the methods."""

import math
import shutil

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from scenes import TINY_FROZEN, write_scenes

import adaptctl
from adaptctl.methods import losses
from adaptctl.methods.alignment.adversary import Identifier, PairIdentifiers
from adaptctl.methods.table import METHODS

WITH_SOURCE = [name for name, method in METHODS.items() if method.source in ("features", "images")]


@pytest.fixture(scope="module")
def pack(stage, source_model, source_images):
    return adaptctl.features(source_model, source_images, stage / "source.pack").file


@pytest.fixture(scope="module")
def transformer(stage, source_images):
    return adaptctl.train(
        source_images, stage / "transformer", settings=TINY_FROZEN | {"int8_features": False}
    ).model


def test_reversed_gradient():
    values = torch.tensor([1.0, -2.0], requires_grad=True)
    passed = losses.reverse_gradient(values, 0.5)
    passed.square().sum().backward()
    assert (passed.tolist(), values.grad.tolist()) == ([1, -2], [-1, 2])
    assert [losses.ramp(0), losses.ramp(0.1)] == pytest.approx([0, math.tanh(0.5)])


def test_mmd():
    first, second = torch.tensor([[0.0]]), torch.tensor([[3.0]])
    between = sum(math.exp(-1 / (2 * share)) for share in (1 / 8, 1 / 4, 1 / 2, 1, 2))
    assert losses.mmd(first, second).item() == pytest.approx(10 - 2 * between)
    assert losses.mmd(first.repeat(2, 1), first.repeat(3, 1)).item() == 0


def test_coral():
    first, second = torch.tensor([[1.0, 0], [-1, 0]]), torch.tensor([[1.0, 3], [1, -1]])
    assert losses.coral(first, second).item() == pytest.approx((1 + 1) / 2 + (2**2 + 8**2) / 4)


def test_domain_losses():
    logits = torch.tensor([[0.5, 0.3, 0.2]]).log()
    assert losses.domain_loss(logits, torch.tensor([1]), logits).item() == pytest.approx(-math.log(0.3 * 0.2))
    assert losses.inverted_label_loss(logits, from_site=True).item() == pytest.approx(-math.log(0.8))
    assert losses.inverted_label_loss(logits, from_site=False).item() == pytest.approx(-math.log(0.2))


def test_mutual_information():
    bound = losses.mutual_information(torch.tensor([1.0, 2.0]), torch.tensor([1.0, 3.0]).log())
    assert bound.item() == pytest.approx(1.5 - math.log(2))


@pytest.mark.parametrize("kind", [Identifier, PairIdentifiers])
def test_an_identifier_does_not_learn_from_being_fooled(kind):
    identifier, vectors = kind(4, 2), torch.randn(6, 4, requires_grad=True)
    identifier.inverted_loss(vectors, from_site=True).backward()
    assert vectors.grad.any() and all(parameter.grad is None for parameter in identifier.parameters())
    identifier.own_loss(vectors, torch.tensor([0, 1] * 3), vectors + 1)[0].backward()
    assert all(parameter.grad is not None for parameter in identifier.parameters())


def test_a_pack_holds_vectors_and_nothing_else(cli, pack, source_model, source_images, tmp_path):
    with safe_open(pack, "pt") as stored:
        assert list(stored.keys()) == ["features"]
        assert stored.get_tensor("features").shape == (108, 800)  # what training held out stays out
    assert not any(word in pack.read_bytes() for word in (b".png", b"cross", b"source-images"))
    flat = tmp_path / "flat"
    flat.mkdir()
    for number, file in enumerate(sorted(source_images.rglob("*.png"), reverse=True)):
        shutil.copy(file, flat / f"{number}.png")
    assert (
        adaptctl.features(source_model, flat, tmp_path / "flat.pack").file.read_bytes() == pack.read_bytes()
    )

    result = cli(
        "features", source_model, source_images, "--labels", "--out", tmp_path / "l.pack", "--json"
    ).json
    assert (result["images"], result["labels"]) == (108, True)
    assert load_file(tmp_path / "l.pack")["labels"].bincount().tolist() == [36] * 3


def test_adda_needs_no_source_image_and_leaves_the_hypothesis_alone(cli, site_images, tmp_path):
    images = write_scenes(tmp_path / "images", per_class=8)
    model = adaptctl.train(images, tmp_path / "m", profile="digits", settings={"epochs": 1}).model
    adaptctl.features(model, images, tmp_path / "p")
    shutil.rmtree(images)
    options = (
        "--method",
        "adda",
        "--features",
        tmp_path / "p",
        "--set",
        "steps=20",
        "--set",
        "least_accuracy=0",
    )
    assert (
        cli("adapt", model, site_images, "--out", tmp_path / "a", *options, "--json").json["method"] == "adda"
    )
    changed = {name.partition(".")[0] for name in load_file(tmp_path / "a/candidate.safetensors")}
    assert changed == {"trunk", "neck"}


@pytest.mark.parametrize("trainable", ["head", "norm", "last-blocks", "all"])
@pytest.mark.parametrize("method", WITH_SOURCE)
def test_a_method_trains_what_trainable_says(
    transformer, source_images, site_images, tmp_path, method, trainable
):
    settings = {"trainable": trainable, "steps": 2, "batch_size": 8, "last_blocks": 1, "least_accuracy": 0}
    adaptctl.adapt(
        transformer, site_images, tmp_path / "m", method=method, source=source_images, settings=settings
    )
    changed = load_file(tmp_path / "m/candidate.safetensors")
    parts = ("neck.weight", "blocks.0.norm1", "blocks.5.mlp", "patch_embed")
    expected = {"head": [1, 0, 0, 0], "norm": [1, 1, 0, 0], "last-blocks": [1, 0, 1, 0], "all": [1, 1, 1, 1]}
    assert [any(part in name for name in changed) for part in parts] == expected[trainable]


def test_a_pack_gives_auto_the_summary_that_a_model_lacks(pack, source_model, source_images, tmp_path):
    bare = shutil.copytree(source_model, tmp_path / "bare")
    (bare / "source-summary.safetensors").unlink()
    site = write_scenes(tmp_path / "site", per_class=40, seed=5, shifted=True)
    assert adaptctl.adapt(bare, site, tmp_path / "without").evidence["shift"] is None
    result = adaptctl.adapt(bare, site, tmp_path / "with", features=pack)
    assert result.evidence["shift"] > 0.5
    assert result.evidence["shift"] == pytest.approx(
        adaptctl.adapt(source_model, site, tmp_path / "own").evidence["shift"], abs=0.01
    )


def test_auto_rehearses_on_the_sources_own_features(transformer, source_images, site_images, tmp_path):
    models = [
        adaptctl.adapt(transformer, site_images, tmp_path / name, source=given).model
        for name, given in (("a", []), ("b", source_images))
    ]
    assert all("loss/rehearsal" in (model / "metrics.jsonl").read_text() for model in models)
    assert not torch.equal(*(load_file(model / "candidate.safetensors")["neck.weight"] for model in models))


def test_bad_packs_and_missing_data_are_named(
    cli, pack, source_model, transformer, source_images, site_images, tmp_path
):
    def stored_as(name, tensors=None, version=1):
        with safe_open(pack, "pt") as stored:
            header = stored.metadata()["adaptctl"].replace(
                '"format_version": 1', f'"format_version": {version}'
            )
        save_file(tensors or load_file(pack), tmp_path / name, {"adaptctl": header})
        return tmp_path / name

    (tmp_path / "cut").write_bytes(pack.read_bytes()[:-100])
    adda = ("--method", "adda", "--features")
    for model, options, cause in (
        (transformer, (*adda, pack), "made by another model"),
        (source_model, (*adda, tmp_path / "cut"), "truncated"),
        (source_model, (*adda, source_model / "source.safetensors"), "no feature pack"),
        (source_model, (*adda, stored_as("nan", {"features": torch.full((3, 800), math.nan)})), "damaged"),
        (source_model, (*adda, stored_as("new", version=2)), "Upgrade adaptctl"),
        (source_model, ("--method", "adda"), "adaptctl features"),
        (source_model, ("--method", "dann", "--features", pack), "Give --source DATA"),
        (source_model, ("--method", "shot", "--source", source_images), "uses neither"),
        (
            source_model,
            ("--source", write_scenes(tmp_path / "other", 2, classes=("bar", "dot"))),
            "class dot",
        ),
    ):
        outcome = cli("adapt", model, site_images, "--out", tmp_path / "m", *options)
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
