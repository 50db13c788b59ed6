"""Sites of made-up features, where the truth is known."""

import numpy as np
import torch

from adaptctl.adaptation.consensus import label_scenes
from adaptctl.adaptation.fitting import Fitting
from adaptctl.adaptation.survey import survey_site
from adaptctl.arrays import one_hot, unit_length
from adaptctl.artifacts.description import Architecture, Scoring
from adaptctl.artifacts.source_summary import SourceSummary
from adaptctl.artifacts.weights import Weights, identity_neck
from adaptctl.data.images import Preprocessing
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.image_sets import KnownFeatures
from adaptctl.methods.settings import Settings
from adaptctl.runtime.head import Head
from adaptctl.tasks.classification.fitting import SurveyedSite, fit_candidate, judge_candidate
from adaptctl.verdict.classifier import judge

NAMES, WIDTH = list("abcdef"), 96
MEANS = np.eye(len(NAMES), WIDTH, dtype=np.float32)
# The new camera makes everything look somewhat like the first class.
DRIFT = 0.7 * MEANS[0] + 0.5 * np.eye(WIDTH, dtype=np.float32)[-1]
EQUAL, DOMINANT = [60] * 6, [10, 300, 10, 10, 10, 10]


def noise(rows, seed=0):
    return torch.randn(rows, WIDTH, generator=torch.Generator().manual_seed(seed)).numpy()


def draw(counts, drift=DRIFT, seed=0):
    labels = np.arange(len(counts)).repeat(counts)
    return unit_length(MEANS[labels] + drift + 0.16 * noise(len(labels), seed)), labels


SUMMARY = SourceSummary.of(*draw([200] * 6, drift=0, seed=99))


def source_logits(features):
    return 10 * features @ MEANS.T


def source_weights(neck="linear"):
    flat = Architecture(
        backbone="none", backbone_options={}, feature_width=WIDTH, neck=neck, neck_width=WIDTH, dropout=0
    )
    head = identity_neck(WIDTH) | {
        "hypothesis.weight": 10 * MEANS,
        "hypothesis.bias": np.zeros(6, np.float32),
    }
    view = Preprocessing(
        size=8, resize=8, keep_aspect=False, interpolation="nearest", mean=(0,) * 3, std=(1,) * 3
    )
    return Weights(flat, view, 6, head)


def verdict_on(features, answers, current=None, summary=SUMMARY):
    survey = survey_site(features, source_logits(features), MEANS, summary)
    candidate, current = (None if one is None else 5.0 * one_hot(one, 6) for one in (answers, current))
    return judge(survey, label_scenes(survey), candidate, NAMES, current)


def adapted(method, features, tmp_path, summary=SUMMARY, given=None, neck="linear"):
    source = source_weights(neck)
    site = SurveyedSite.of(
        source, summary, KnownFeatures(None, source.trunk_digest, features), Engine(), 0, given
    )
    settings = Settings(adapt=Settings().adapt.replace(lr=3e-3))  # these features are narrower than a trunk's
    candidate = fit_candidate(
        method, source, site, settings, Fitting("cpu", 0, tmp_path, lambda metrics, step: None)
    )
    head, scoring = Head.of(candidate.weights), Scoring(unknown_entropy=candidate.unknown_entropy)
    return lambda inputs: head.probabilities(inputs, scoring), judge_candidate(site, candidate, NAMES)


def accuracy(model, features, labels):
    return (model(features).argmax(axis=1) == labels).mean()
