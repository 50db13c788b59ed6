"""FADA's rounds, as the site runs them."""

import logging
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from adaptctl.artifacts.weights import Weights
from adaptctl.errors import CheckFailed
from adaptctl.federation.fitting import moving
from adaptctl.federation.messages import Facts, Message, Nodes, Round, Tensors, labelled_as
from adaptctl.federation.node import round_share, round_trainer
from adaptctl.federation.progress import Progress
from adaptctl.methods.alignment.adda import Adda
from adaptctl.methods.alignment.adversary import Identifier, PairIdentifiers, Space
from adaptctl.methods.alignment.fada import Disentangler, attention, average, looseness
from adaptctl.methods.settings import Settings
from adaptctl.models.classifier import LinearNeck
from adaptctl.models.weights import classifier_of, tensors_of
from adaptctl.progress import track
from adaptctl.training.inputs import Inputs
from adaptctl.training.loop import Trainer
from adaptctl.training.objective import Objective

ATTENTION_IMAGES = 1024
ATTENTION_PIXEL_BATCHES = 8

log = logging.getLogger(__name__)


class Coordinator:
    def __init__(
        self,
        nodes: Nodes,
        initial: Weights,
        site: Inputs,
        settings: Settings,
        trainer: Trainer,
        progress: Progress,
    ) -> None:
        self._nodes, self._site, self._settings, self._trainer, self.progress = (
            nodes,
            site,
            settings,
            trainer,
            progress,
        )
        torch.manual_seed(trainer.seed)
        self._classifier = trainer.place(classifier_of(initial, takes_pixels=settings.train.needs_pixels))
        self._space = Space(self._classifier, settings.alignment)
        kind = PairIdentifiers if settings.fada.adversarial == "pairwise" else Identifier
        self._identifier = kind(self._space.width, len(progress.names))
        self._disentangler = Disentangler(initial)
        self._parts = {
            "space": self._space,
            "identifier": self._identifier,
            "disentangler": self._disentangler,
        }
        self._feature_width = initial.architecture.feature_width
        self._shared = moving(self._classifier, settings)
        if progress.attention:
            self._shared = progress.tensors["weights"]
            for name, part in self._parts.items():
                part.load_state_dict(progress.tensors[name])
        trainer.place(nn.ModuleDict(self._parts))

    def run(self, checkpoint: Path) -> None:
        rounds, progress = self._settings.fada.rounds, self.progress
        remaining = range(len(progress.attention), rounds)
        if progress.attention:
            log.info("Resuming after round %d of %d.", len(progress.attention), rounds)
        for number in track(remaining, "Federating", len(remaining), "rounds"):
            answers = self._nodes.exchange(
                {name: self._request(number, slot) for slot, name in enumerate(progress.names)}
            )
            for name, answer in answers.items():
                progress.sent.extend(answer.record(name, number + 1))
            updates = {
                name: answers[name]
                for name in progress.names
                if self._is_usable(name, answers.get(name), number)
            }
            if not updates:
                raise CheckFailed(
                    f"No node gave a usable update in round {number + 1}. The same command resumes."
                )
            self._combine(number, updates)
            progress.tensors["weights"] = self._shared
            progress.tensors.update({name: tensors_of(part) for name, part in self._parts.items()})
            progress.save(checkpoint)

    def _request(self, number: int, slot: int) -> Message:
        settings, fada = self._settings, self._settings.fada
        order = Round(
            number=number,
            seed=self._trainer.seed,
            sources=1 if fada.adversarial == "pairwise" else len(self.progress.names),
            int8_features=settings.model.int8_features,
            train=settings.train,
            alignment=settings.alignment,
            fada=fada,
        )
        tensors = labelled_as("weights", self._shared)
        if number and fada.disentangle:
            tensors |= labelled_as("disentangler", self.progress.tensors["disentangler"])
        if number and fada.adversarial != "off":
            tensors |= labelled_as("space", self.progress.tensors["space"])
            tensors |= labelled_as("identifier", tensors_of(self._identifier.for_source(slot)))
        return Message(Facts(kind="train", round=order), tensors)

    def _is_usable(self, name: str, answer: Message | None, number: int) -> bool:
        if fault := self._fault(answer, number):
            log.warning("Round %d goes on without %s: %s.", number + 1, name, fault)
        return fault is None

    def _fault(self, answer: Message | None, number: int) -> str | None:
        if answer is None:
            return "it is gone, or too slow"
        if answer.facts.kind != "update":
            return answer.facts.reason or "it sent no update"
        fada, expected = self._settings.fada, labelled_as("weights", self._shared)
        if number and fada.disentangle:
            expected |= labelled_as("disentangler", self._disentangler.state_dict())
        if fada.adversarial != "off":
            rows = answer.tensors.get("features/trunk", torch.zeros(0)).numel() // self._feature_width
            expected["features/trunk"] = torch.empty(
                min(max(1, rows), fada.shared_features), self._feature_width
            )
        layouts = [
            {name: (one.shape, one.dtype) for name, one in tensors.items()}
            for tensors in (answer.tensors, expected)
        ]
        if layouts[0] != layouts[1]:
            return "its update has other tensors than the model. Install the same adaptctl on it"
        if not all(value.isfinite().all() for value in answer.tensors.values()):
            return "its update is not finite. Check its images, or lower lr and trunk_lr with --set"
        return None

    def _combine(self, number: int, updates: Mapping[str, Message]) -> None:
        progress, fada = self.progress, self._settings.fada
        models = [update.part("weights") for update in updates.values()]
        weights = torch.full((len(models),), 1 / len(models))
        plain = average(models, weights)
        if number == 0:
            progress.tensors["source"] = plain
        if fada.attention and len(models) > 1:
            for name, gain in zip(updates, self._gains(models, plain), strict=True):
                progress.gains[name] = progress.gains.get(name, 0.0) + gain
            weights = attention(torch.tensor([progress.gains[name] for name in updates]))
        progress.attention.append(dict(zip(updates, weights.tolist(), strict=True)))
        self._classifier.load_state_dict(average(models, weights), strict=False)
        if number and fada.disentangle:
            self._disentangler.load_state_dict(
                average([one.part("disentangler") for one in updates.values()], weights)
            )
        if fada.adversarial != "off":
            self._align(number, updates, weights)
        self._shared = moving(self._classifier, self._settings)

    def _gains(self, models: list[Tensors], plain: Tensors) -> list[float]:
        """How much tighter each source makes the site's predictions, against the average of the others."""
        count = len(models)
        probe = Objective(self._classifier, self._site, self._trainer.compute)
        most = min(ATTENTION_IMAGES, ATTENTION_PIXEL_BATCHES * self._site.evaluation_batch_size)

        def looseness_of(tensors: Tensors) -> float:
            self._classifier.load_state_dict(tensors, strict=False)
            return looseness(probe.infer(self._site, most)[1])

        with_all, without_one = looseness_of(plain), torch.tensor([count, -1]) / (count - 1)
        # One source's effect on the average shrinks with their number.
        return [count * (looseness_of(average([plain, model], without_one)) - with_all) for model in models]

    def _align(self, number: int, updates: Mapping[str, Message], weights: Tensor) -> None:
        """The site's steps are ADDA's, against all sources at once."""
        settings, classifier, device = self._settings, self._classifier, self._trainer.compute.device
        parts = [update.tensors["features/trunk"] for update in updates.values()]
        slots = torch.tensor([self.progress.names.index(name) for name in updates])
        counts = torch.tensor([len(part) for part in parts])
        features, domains = torch.cat(parts).to(device), slots.repeat_interleave(counts).to(device)
        if number == 0:
            with torch.no_grad():
                self._space.calibrate(classifier, classifier.eval().through_neck(features))
        share = round_share(number, settings.fada.rounds)
        lr = settings.fada.neck_lr if isinstance(classifier.neck, LinearNeck) else settings.adapt.lr
        loop = settings.adapt.replace(
            trainable=settings.train.trainable,
            last_blocks=settings.train.last_blocks,
            steps=settings.fada.site_steps,
            schedule="constant",
            lr=share * lr,
            trunk_lr=share * settings.adapt.trunk_lr,
            helper_lr=share * settings.adapt.helper_lr,
        )
        classifier.set_trainable(loop, neck=True, hypothesis=False)
        chances = (weights / counts).repeat_interleave(counts).to(device)
        compute = self._trainer.compute
        objective = Adda(
            classifier,
            self._site,
            features,
            self._space,
            self._identifier,
            settings.alignment,
            compute,
            domains,
            chances,
        )
        with tempfile.TemporaryDirectory() as scratch:
            trainer = replace(round_trainer(compute, self._trainer.seed, number, "", scratch), quiet=True)
            trainer.fit(objective, loop, "site")
