"""The verdict on models without a source summary: two trunks, each with four kinds of head, at many sites.

The consensus stands in for the candidate that learns it. Run `imported.py` first, for its ResNet-50.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from unittest.mock import patch

import harness
import numpy as np
from site_kinds import GROUPS, Shown, make_site
from sklearn.linear_model import LogisticRegression

import adaptctl
from adaptctl.adaptation.consensus import label_scenes
from adaptctl.adaptation.survey import survey_site
from adaptctl.arrays import EPSILON, group_means, unit_length
from adaptctl.data.files import hash_images
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.features import trunk_features
from adaptctl.runtime.head import Head
from adaptctl.tasks.table import open_model
from adaptctl.verdict import checks
from adaptctl.verdict.classifier import judge

MOST_IMAGES = 700
SITES = [("full", 0), *product(("tail", "partial", "dominant"), (0, 1))]
RULES = {
    "The match alone": {"LEAST_EXPLAINED": 2},
    "A match of 0.4 alone": {"LEAST_EXPLAINED": 2, "LEAST_MATCH": 0.4},
    "The default": {"LEAST_EXPLAINED": checks.LEAST_EXPLAINED},
}


def heads(features: np.ndarray, labels: np.ndarray) -> Iterator[Head]:
    """Three regressions, and the nearest class mean."""
    for strength, is_unit in ((10, True), (1000, True), (10, False)):
        inputs = unit_length(features) if is_unit else features
        fitted = LogisticRegression(C=strength, max_iter=1000).fit(inputs, labels)
        weights, offsets = fitted.coef_.astype(np.float32), fitted.intercept_.astype(np.float32)
        if len(weights) == 1:
            weights, offsets = np.vstack([-weights, weights]) / 2, np.hstack([-offsets, offsets]) / 2
        yield Head(weights, offsets, is_unit)
    means = group_means(unit_length(features), labels)
    yield Head(2 * means, -np.square(means).sum(axis=1), True)


def deployed_gains(head: Head, features: np.ndarray, labels: np.ndarray, classes: list[str]) -> list[float]:
    """Under each rule."""
    logits = head.logits(features)
    survey = survey_site(features, logits, head.directions)
    consensus = label_scenes(survey)
    candidate, gains = np.log(consensus[survey.scene_of_row] + EPSILON), []
    gain = (candidate.argmax(axis=1) == labels).mean() - (logits.argmax(axis=1) == labels).mean()
    for values in RULES.values():
        with patch.multiple(checks, **values):
            gains.append(100 * gain * (judge(survey, consensus, candidate, classes).decision == "accept"))
    return gains


def main() -> None:
    arguments = harness.start(harness.parser(__doc__))
    data, work = arguments.data.resolve(), arguments.work
    default = adaptctl.train(data / "office31/dslr", work / "default-trunk", force=True).model
    trunks = {work / "foreign/source": Engine(), default: Engine("cpu", "int8")}
    gains = defaultdict(list)

    def load(model: Path, shown: list[Shown]) -> tuple[np.ndarray, list[str]]:
        files, label_of = hash_images([one.path for one in shown], decode=False)[0], dict(shown)
        features = trunk_features(open_model(model).weights(), files, trunks[model]).of_every_file()
        return features, [label_of[file.path] for file in files]

    for model, (group, pairs) in product(trunks, GROUPS.items()):
        for source, name in pairs:
            features, names = load(model, make_site(data, work, source, "full", 0, MOST_IMAGES))
            classes, labels = np.unique(names, return_inverse=True)
            fitted = list(heads(features, labels))
            for kind, draw in SITES:
                features, names = load(model, make_site(data, work, name, kind, draw, MOST_IMAGES))
                labels = classes.searchsorted(names)
                gains[group] += [deployed_gains(head, features, labels, list(classes)) for head in fitted]
    harness.row("Pairs", "Sites", *RULES)
    for group, rows in gains.items():
        cells = (f"{one.mean():+.1f}, {(one < -2).sum()}, {one.min():.0f}" for one in np.array(rows).T)
        harness.row(group, len(rows), *cells)


if __name__ == "__main__":
    main()
