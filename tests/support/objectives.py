"""An algorithm's objective on four made-up features."""

import math

import torch

from adaptctl.artifacts.description import Architecture
from adaptctl.methods.generalization.settings import TrainSettings
from adaptctl.methods.generalization.table import BUILT_IN
from adaptctl.methods.generalization.validation import Labelled, Validation
from adaptctl.models.classifier import Classifier
from adaptctl.models.devices import Compute
from adaptctl.training.inputs import Batch, FeatureInputs

CPU = Compute(torch.device("cpu"), "fp32")
NINE = math.log(9)
# The first domain is right at 90%, and the second is wrong at 90%.
FEATURES = NINE * torch.tensor([[1.0, 0], [0, 1], [0, 1], [1, 0]])
BATCH = Batch(torch.arange(4), FEATURES)


def objective(name, settings=None, **hparams):
    flat = Architecture(
        backbone="none", backbone_options={}, feature_width=2, neck="affine", neck_width=2, dropout=0
    )
    classifier, kind = Classifier(flat, 2, None), BUILT_IN[name]
    classifier.hypothesis.load_state_dict({"weight": torch.eye(2), "bias": torch.zeros(2)})
    data = Labelled(FeatureInputs(FEATURES), torch.tensor([0, 1, 0, 1]), torch.tensor([0, 0, 1, 1]))
    return kind(
        classifier,
        data,
        Validation([data]),
        TrainSettings(l2=0, **settings or {}),
        CPU,
        kind.search(**hparams),
    )
