"""`auto` and guarded `shot` on every kind of site, three draws of each. `site_tables.py` prints the result.

It runs the code of `adapt` without its files, and scores on the cached features. Once a full install has
trained the sources in `--work`, a slim one can run it with `--methods auto`.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
from cut_sets import class_folders
from site_kinds import PAIRS, SHIFTED_KINDS, Shown, domain, make_site, seeded, shuffled

import adaptctl
from adaptctl.adaptation.auto import SourceFeatures
from adaptctl.adaptation.fitting import Fitting
from adaptctl.arrays import softmax
from adaptctl.artifacts.weights import Weights
from adaptctl.data.files import hash_images
from adaptctl.data.site import Site
from adaptctl.encoders.engines import choose_engine
from adaptctl.encoders.image_sets import KnownFeatures
from adaptctl.methods.table import METHODS
from adaptctl.metrics.accuracy import score
from adaptctl.runtime.head import Head
from adaptctl.settings.profiles import adaptation_settings
from adaptctl.tasks.classification.fitting import SurveyedSite, encode_site, fit_candidate, judge_candidate
from adaptctl.tasks.classification.folder import ClassifierFolder
from adaptctl.tasks.table import open_model
from adaptctl.verdict.classifier import Verdict

DRAWS = 3
HALVED_KINDS = ("full", "tail", "partial", "dominant")


class Proposal(NamedTuple):
    candidate: Weights
    verdict: Verdict


class Bench:
    def __init__(self, model: ClassifierFolder, with_summary: bool) -> None:
        self.model, self.source = model, model.weights("source")
        self.engine = choose_engine("auto", "auto", int8=model.recipe.model.int8_features)
        self.summary = model.summary() if with_summary else None

    def load(self, shown: list[Shown]) -> tuple[KnownFeatures, np.ndarray]:
        """The site as `adapt` sees it and, apart from that, its labels."""
        distinct = {file.digest: file for file in hash_images([one.path for one in shown], decode=False)[0]}
        files = [distinct[digest] for digest in sorted(distinct)]
        label_of, classes = dict(shown), self.model.description.classes
        labels = np.array(
            [classes.index(label_of[file.path]) if label_of[file.path] else -1 for file in files]
        )
        return encode_site(self.source, Site(Path(), Path(), files), self.engine)[0], labels

    def adapt(
        self, method: str, site: KnownFeatures, seed: int, given: SourceFeatures | None = None
    ) -> Proposal:
        settings = adaptation_settings(self.model.recipe, None, None, METHODS[method].values)
        surveyed = SurveyedSite.of(self.source, self.summary, site, self.engine, seed, given)
        with tempfile.TemporaryDirectory() as scratch:
            fitting = Fitting("auto", seed, Path(scratch), lambda metrics, step: None)
            candidate = fit_candidate(method, self.source, surveyed, settings, fitting)
        return Proposal(
            candidate.weights, judge_candidate(surveyed, candidate, self.model.description.classes)
        )

    def score(
        self, weights: Weights, site: KnownFeatures, labels: np.ndarray, temperature: float | None = None
    ) -> dict:
        temperature = temperature or self.model.description.variants["source"].temperature
        logits = Head.of(weights).logits(site.features(weights, self.engine))
        probabilities, known = softmax(logits / temperature), labels >= 0
        scores = score(probabilities[known], labels[known], self.model.description.classes)
        return scores.headline() | {"accuracy_of_all": scores.accuracy * known.mean()}

    def trials(
        self, shown: list[Shown], later: list[Shown], kind: str, draw: int, methods: list[str]
    ) -> Iterator[dict]:
        site, labels = self.load(shown)
        for method in methods:
            proposal = self.adapt(method, site, draw)
            trial = {
                "method": method,
                "kind": kind,
                "draw": draw,
                "distinct": len({one.path.parts[-4:] for one in shown}),
                "verdict": proposal.verdict.decision,
                "reasons": proposal.verdict.reasons,
                "evidence": vars(proposal.verdict.evidence),
                "before": self.score(self.source, site, labels),
                "after": self.score(proposal.candidate, site, labels, proposal.verdict.temperature),
                "uncalibrated": self.score(proposal.candidate, site, labels)["calibration_error"],
            }
            if later:
                unseen = self.load(later)
                trial["later"] = [
                    self.score(one, *unseen)["accuracy"] for one in (self.source, proposal.candidate)
                ]
            if method == "auto" and kind in HALVED_KINDS and draw == 0:
                mixed = shuffled(shown, seeded(kind, draw))
                halves = self.load(mixed[::2]), self.load(mixed[1::2])
                candidate = self.adapt(method, halves[0][0], draw).candidate
                trial["half_gains"] = [
                    self.score(candidate, *half)["accuracy"] - self.score(self.source, *half)["accuracy"]
                    for half in halves
                ]
            yield trial


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--methods", nargs="+", default=["auto", "shot"])
    options.add_argument("--draws", type=int, nargs="+", default=list(range(DRAWS)))
    options.add_argument("--kinds", nargs="+", default=[*SHIFTED_KINDS, "unshifted"])
    options.add_argument("--sets", nargs="+", default=[source.split("/")[0] for source, _ in PAIRS])
    options.add_argument("--profile", default="default")
    options.add_argument("--no-summary", action="store_true", help="as for an imported model")
    options.add_argument("--out", type=Path, required=True, help="the .jsonl file to write")
    arguments = harness.start(options)
    data, work = arguments.data.resolve(), arguments.work
    pairs = [pair for pair in PAIRS if pair[0].split("/")[0] in arguments.sets]

    def bench(source: str, draw: int, held_out: float) -> Bench:
        model = work / "sources" / arguments.profile / f"{source}-{draw}-{held_out}"
        if not model.exists():
            images = class_folders(data, work, source)
            adaptctl.train(
                images, model, profile=arguments.profile, seed=draw, settings={"held_out": held_out}
            )
        return Bench(open_model(model), not arguments.no_summary)

    def sites(source: str, draw: int) -> Iterator[tuple[Bench, str, str, list[Shown]]]:
        usual = bench(source, draw, 0.1)
        for name in (site for origin, site in pairs if origin == source):
            for kind in (kind for kind in SHIFTED_KINDS if kind in arguments.kinds):
                yield usual, name, kind, make_site(data, work, name, kind, draw)
        if "unshifted" in arguments.kinds:  # 30% of the source, which this model did not fit
            other = bench(source, draw, 0.3)
            root, unseen = class_folders(data, work, source), other.model.source_data().split("held-out")
            yield other, source, "unshifted", [Shown(root / one.path, one.label) for one in unseen]

    with arguments.out.open("w") as out:
        for draw in arguments.draws:
            for source in dict.fromkeys(source for source, _ in pairs):
                for one, name, kind, shown in sites(source, draw):
                    seen = {image.label for image in shown}
                    whole = domain(class_folders(data, work, name)) if kind == "partial" else []
                    later = [image for image in whole if image.label not in seen]
                    for trial in one.trials(shown, later, kind, draw, arguments.methods):
                        print(json.dumps({"source": source, "site": name, **trial}), file=out, flush=True)


if __name__ == "__main__":
    main()
