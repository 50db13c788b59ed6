"""The head's fit in numpy takes the steps that torch's loop takes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from made_up import EQUAL, WIDTH, draw, source_weights

import adaptctl
from adaptctl.adaptation.fitting import Fitting
from adaptctl.adaptation.neck import fit_neck
from adaptctl.adaptation.settings import AdaptSettings
from adaptctl.arrays import one_hot
from adaptctl.artifacts.weights import differing
from adaptctl.methods.interface import Setup
from adaptctl.methods.settings import Settings
from adaptctl.methods.source_free.distil import Distillation, distil
from adaptctl.models.classifier import Classifier
from adaptctl.models.weights import arrays_of, classifier_of, updated
from adaptctl.runtime.head import Head
from adaptctl.training.inputs import FeatureInputs
from adaptctl.training.loop import Trainer


def untrained(neck, dropout=0):
    width = 20 if neck == "bottleneck" else WIDTH
    weights = source_weights(neck)
    architecture = weights.architecture.replace(neck_width=width, dropout=dropout)
    torch.manual_seed(0)
    return replace(weights, architecture=architecture, tensors=arrays_of(Classifier(architecture, 6, None)))


def both_fits(source, loop, folder):
    features, labels = draw(EQUAL)
    features = 3 * features
    targets = (0.9 * one_hot(labels, 6) + 0.1 / 6) * np.linspace(0.5, 1.5, len(labels), dtype=np.float32)[
        :, None
    ]
    records = [], []
    ours, theirs = (
        Fitting("cpu", 7, folder, lambda metrics, step, own=own: own.append(metrics)) for own in records
    )
    classifier, inputs = classifier_of(source, takes_pixels=False), FeatureInputs(torch.from_numpy(features))
    setup = Setup(classifier, inputs, None, None, (), Settings(adapt=loop), Trainer.of(theirs, "fp32"))
    distil(setup, Distillation(setup, torch.from_numpy(targets)))
    return fit_neck(source, features, targets, None, loop, ours), updated(source, classifier), records


@pytest.mark.parametrize(
    ("neck", "changes"),
    [
        ("linear", {"lr": 3e-3}),
        ("affine", {"lr": 1e-3, "weight_decay": 0.01, "accumulate": 2, "warm_up": 0.3}),
        ("bottleneck", {"optimizer": "sgd", "lr": 0.05, "weight_decay": 1e-3, "schedule": "inverse-decay"}),
        ("bottleneck", {"optimizer": "heavy-ball", "lr": 0.05, "clip": 0.1, "schedule": "constant"}),
    ],
)
def test_the_fit_is_torchs(neck, changes, tmp_path):
    source = untrained(neck)
    ours, theirs, records = both_fits(source, AdaptSettings(steps=14, batch_size=50, **changes), tmp_path)
    assert ours.tensors.keys() == theirs.tensors.keys()
    for name, values in ours.tensors.items():
        assert values.dtype == theirs.tensors[name].dtype
        np.testing.assert_allclose(values, theirs.tensors[name], atol=1e-4, err_msg=name)
    moved = differing(ours.tensors, source.tensors)
    assert max(np.abs(moved[name] - source.tensors[name]).max() for name in moved if "weight" in name) > 2e-3
    assert all(name.startswith("neck.") for name in moved)
    assert records[0] == [pytest.approx(one, abs=1e-4) for one in records[1]]


def test_dropout_costs_what_it_does_in_torch(tmp_path):
    loop = AdaptSettings(steps=100, optimizer="sgd", lr=0.05, batch_size=120)
    losses = [
        [
            np.mean([one["loss/distillation"] for one in own[-8:]])
            for own in both_fits(source, loop, tmp_path)[2]
        ]
        for source in (untrained("bottleneck"), untrained("bottleneck", dropout=0.5))
    ]
    assert losses[1][0] == pytest.approx(losses[1][1], abs=0.05)
    assert losses[1][0] > losses[0][0] + 0.1


def test_a_fit_that_diverges_stops_with_the_fix(tmp_path):
    features, labels = draw(EQUAL)
    loop, fitting = (
        AdaptSettings(optimizer="sgd", lr=1e38),
        Fitting("cpu", 0, tmp_path, lambda metrics, step: None),
    )
    with pytest.raises(adaptctl.CheckFailed, match="Lower lr"):
        fit_neck(source_weights(), features, one_hot(labels, 6), None, loop, fitting)


@pytest.mark.parametrize("neck", ["linear", "affine", "bottleneck"])
def test_the_head_in_numpy_is_the_one_in_torch(neck, tmp_path):
    weights = both_fits(untrained(neck), AdaptSettings(steps=5, lr=0.01), tmp_path)[1]
    features = 3 * draw(EQUAL, seed=1)[0]
    expected = classifier_of(weights, takes_pixels=False)(torch.from_numpy(features)).detach()
    np.testing.assert_allclose(Head.of(weights).logits(features), expected, atol=1e-4)
