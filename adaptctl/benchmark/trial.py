"""One run of DomainBed's protocol, in memory. `train --dataset` and `sweep` add the files."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from adaptctl.adaptation.auto import SourceFeatures
from adaptctl.arrays import Indices
from adaptctl.artifacts.source_summary import SourceSummary
from adaptctl.artifacts.weights import Weights
from adaptctl.benchmark.domains import Domains
from adaptctl.benchmark.run_records import Evaluation
from adaptctl.benchmark.selection import training_domain_score
from adaptctl.benchmark.sweep_folder import Job
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.image_sets import FileSet, ImageSet, KnownFeatures
from adaptctl.errors import InputError, name_some
from adaptctl.methods.generalization.recipe import Recipe, as_hparams
from adaptctl.methods.generalization.table import ALGORITHMS
from adaptctl.methods.generalization.validation import EVALUATIONS, Labelled, Validation
from adaptctl.methods.settings import Settings
from adaptctl.methods.table import METHODS
from adaptctl.models.devices import Compute
from adaptctl.models.weights import classifier_of, initial_weights, updated, with_new_head
from adaptctl.settings.loop import LoopSettings
from adaptctl.settings.search import seed_hash
from adaptctl.tasks.classification.fitting import SurveyedSite, fit_candidate
from adaptctl.tasks.classification.in_torch import check_method
from adaptctl.tasks.classification.labelled import LabelledSet
from adaptctl.tasks.classification.training import without_lossy_int8
from adaptctl.training.loop import Trainer
from adaptctl.training.objective import Objective

Records = list[dict[str, Any]]


@dataclass(frozen=True)
class SweepInputs:
    """What every run on one data set starts from."""

    data: Domains
    weights: Weights
    int8: bool

    @classmethod
    def prepare(cls, data: Domains, settings: Settings, compute: Compute, trunk: str | None = None) -> Self:
        """`trunk` is the digest that a stored run has. It shows which stretch that was trained with."""
        weights = initial_weights(settings.model, len(data.classes), seed=0)
        if trunk is not None and trunk != weights.trunk_digest:
            weights = replace(weights, preprocessing=weights.preprocessing.replace(stretch="min-max"))
        int8 = isinstance(data.images, FileSet) and (
            without_lossy_int8(settings, weights, data.images.files).model.int8_features
        )
        if not settings.train.needs_pixels:
            features = data.images.features(weights, Engine.beside(compute, int8=int8))
            data = replace(data, images=KnownFeatures(data.images, weights.trunk_digest, features))
        return cls(data, weights, int8)

    def initial(self, job: Job) -> Weights:
        model = job.settings.model
        if model.weights == "random" and job.settings.train.needs_pixels:
            return initial_weights(model, len(self.data.classes), job.seed)
        return with_new_head(self.weights, model.dropout, job.seed)


def plan_job(
    dataset: str,
    algorithm: str,
    test_envs: list[int],
    recipe: Recipe,
    hparams_seed: int,
    trial_seed: int,
    seed: int | None = None,
) -> Job:
    name, kind = ALGORITHMS.find(algorithm)
    settings = recipe.shared(hparams_seed, trial_seed)
    if not (steps := settings.train.steps):
        raise InputError("Every algorithm gets the same number of steps here. Give --steps.")
    return Job(
        dataset=dataset,
        algorithm=name,
        test_envs=test_envs,
        hparams_seed=hparams_seed,
        trial_seed=trial_seed,
        seed=seed_hash(dataset, name, test_envs, hparams_seed, trial_seed) if seed is None else seed,
        settings=settings.replace(
            train=settings.train.replace(keep="best"),
            hparams=recipe.own(kind.search, steps, hparams_seed, trial_seed),
        ),
    )


class Trial:
    def __init__(self, inputs: SweepInputs, job: Job) -> None:
        self.inputs, self.job, data = inputs, job, inputs.data
        self.settings = job.settings.replace(model=job.settings.model.replace(int8_features=inputs.int8))
        every = range(len(data.names))
        self.splits = [
            data.split(one, job.trial_seed, self.settings.protocol.holdout_fraction) for one in every
        ]
        self.trained_on = [domain for domain in every if domain not in job.test_envs]
        if not self.trained_on:
            raise InputError(f"Every domain of {data.name} is held out. Leave one to train on.")
        self.inside, self.outside = (
            np.concatenate([self.splits[domain][side] for domain in self.trained_on]) for side in (0, 1)
        )
        if unseen := set(range(len(data.classes))) - set(data.labels[self.inside].tolist()):
            raise InputError(
                f"With {name_some(data.folder_names[one] for one in job.test_envs)} held out, "
                "no training image "
                f"shows {name_some(data.classes[index] for index in sorted(unseen))}. Add some, "
                "or remove the class."
            )

    def part(self, indices: Indices) -> LabelledSet[ImageSet]:
        data = self.inputs.data
        return LabelledSet(data.images.part(indices), data.labels[indices], data.domains[indices])

    def run(self, trainer: Trainer) -> tuple[Weights, Records]:
        """The weights that training-domain validation selects, and a record of each evaluation."""
        settings, records, started = self.settings, [], time.monotonic()

        def record(metrics: Mapping[str, float], step: int) -> None:
            trainer.record(metrics, step)
            if "env0_in_acc" in metrics:
                records.append(self._record(metrics, step, time.monotonic() - started))

        weights, kind = self.inputs.initial(self.job), ALGORITHMS.find(self.job.algorithm)[1]
        classifier = classifier_of(weights, takes_pixels=settings.train.needs_pixels)
        kind.fit(
            classifier,
            self.part(self.inside).labelled(weights, settings.train, trainer.compute, int8=self.inputs.int8),
            self._validation(weights, settings.train, trainer.compute),
            settings.train,
            replace(trainer, record=record),
            kind.search.model_validate(settings.hparams),
        )
        weights = updated(weights, classifier)
        if self.job.method:
            scores = self._adapted_scores(weights, self.job.method, trainer)
            return weights, [self._record(scores, settings.train.steps or 0, time.monotonic() - started)]
        return weights, records

    def _validation(self, weights: Weights, loop: LoopSettings, compute: Compute) -> _EveryDomain:
        def scored(indices: Indices) -> Labelled:
            return self.part(indices).labelled(weights, loop, compute, int8=self.inputs.int8)

        # No rule reads a training domain's `in` accuracy, so from pixels a sample of it is enough.
        inside = [
            scored(own[: len(out)] if loop.needs_pixels and domain in self.trained_on else own)
            for domain, (own, out) in enumerate(self.splits)
        ]
        outside = [scored(out) for _, out in self.splits]
        return _EveryDomain(inside, outside, self.job.test_envs, self.settings.protocol.checkpoint_freq)

    def _adapted_scores(self, source: Weights, method: str, trainer: Trainer) -> dict[str, float]:
        """The method's own result, unguarded. It sees the test domain's `in` images, and no label of them."""
        data, compute, int8, settings = self.inputs.data, trainer.compute, self.inputs.int8, self.settings
        site = data.images.part(
            np.concatenate([self.splits[one][0] for one in self.job.test_envs])[: settings.adapt.max_images]
        )
        engine, training = Engine.beside(compute, int8=int8), self.part(self.inside)
        known = KnownFeatures(site, source.trunk_digest, site.features(source, engine))
        features = training.images.features(source, engine)
        takes_source = METHODS[method].source in ("features", "images")
        given = SourceFeatures(features, training.labels, training.images) if takes_source else None
        check_method(METHODS[method], source, settings, str(compute.device))
        surveyed = SurveyedSite.of(
            source, SourceSummary.of(features, training.labels), known, engine, trainer.seed, given
        )
        adapted = fit_candidate(method, source, surveyed, settings, trainer.fitting).weights
        validation = self._validation(adapted, settings.adapt, compute)
        classifier = trainer.place(classifier_of(adapted, takes_pixels=settings.adapt.needs_pixels))
        return validation.score(Objective(classifier, validation.held_out[0].inputs, compute))[1]

    def _record(self, metrics: Mapping[str, float], step: int, seconds: float) -> dict[str, Any]:
        job, train = self.job, self.settings.train
        arguments = job.model_dump(include={"dataset", "test_envs", "hparams_seed", "trial_seed", "seed"})
        arguments |= self.settings.protocol.model_dump(exclude={"search"})
        arguments |= {"algorithm": job.title, "steps": train.steps, "environments": self.inputs.data.names}
        arguments["task"] = "domain_adaptation" if job.method else "domain_generalization"
        return {
            "args": arguments,
            "hparams": as_hparams(self.settings),
            "step": step - 1,  # DomainBed counts from 0
            "epoch": (step - 1) * train.batch_size / min(len(inside) for inside, _ in self.splits),
            "step_time": seconds / step,
            "loss": sum(value for name, value in metrics.items() if name.startswith("loss/")),
            **{name: value for name, value in metrics.items() if name.startswith("env")},
        }


def selected(records: Records) -> Evaluation:
    test_envs = records[0]["args"]["test_envs"]
    return max(map(Evaluation.of, records), key=lambda one: round(training_domain_score(one, test_envs), 12))


class _EveryDomain(Validation):
    """It records the test domain's accuracy, but only the training domains make the score."""

    prefers_later = False

    def __init__(
        self, inside: Sequence[Labelled], outside: Sequence[Labelled], test_envs: list[int], every: int | None
    ) -> None:
        super().__init__([part for domain, part in enumerate(outside) if domain not in test_envs])
        self._splits, self._test_envs, self._every = {"in": inside, "out": outside}, test_envs, every

    def is_due(self, step: int, steps: int) -> bool:
        return step == steps or (step - 1) % (self._every or max(1, steps // EVALUATIONS)) == 0

    def score(self, objective: Objective) -> tuple[float, dict[str, float]]:
        metrics = {
            f"env{domain}_{cut}_acc": part.accuracy(objective)
            for cut, parts in self._splits.items()
            for domain, part in enumerate(parts)
        }
        score = training_domain_score(Evaluation.of({"step": 0, **metrics}), self._test_envs)
        return score, metrics | {"held_out/accuracy": score}
