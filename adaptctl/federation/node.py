"""A source node. It keeps nothing between rounds, so it can be restarted, or miss some."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from adaptctl.artifacts.weights import Weights
from adaptctl.data.files import ImageFile
from adaptctl.data.labelled import LabelledData
from adaptctl.data.manifest import class_key
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.image_sets import FileSet
from adaptctl.errors import AdaptctlError, CheckFailed
from adaptctl.federation.fitting import agreed_precision, describe, moving
from adaptctl.federation.messages import Facts, Message, Round, Tensors, labelled_as
from adaptctl.methods.alignment.adversary import Identifier, Space
from adaptctl.methods.alignment.fada import Disentangler, SourceRound
from adaptctl.methods.generalization.erm import Erm
from adaptctl.methods.generalization.validation import Labelled, Validation
from adaptctl.methods.settings import Settings
from adaptctl.models.classifier import Classifier
from adaptctl.models.devices import Compute, choose_compute
from adaptctl.models.weights import classifier_of, tensors_of
from adaptctl.records import digest_of
from adaptctl.settings.loop import SCHEDULES
from adaptctl.tasks.classification.labelled import check_classes, labelled_split
from adaptctl.training.inputs import Inputs, inputs_for
from adaptctl.training.loop import Trainer

LATER_RATE_SHARE = 0.4
"""Of the first round's rates: later rounds start from a model that is trained already."""

log = logging.getLogger(__name__)


def round_trainer(compute: Compute, seed: int, number: int, who: str, scratch: str) -> Trainer:
    """A round is short, so an interrupted one starts again."""
    own_seed = int(digest_of(seed, number, who)[:8], 16)
    return Trainer(compute, own_seed, Path(scratch), lambda metrics, step: None, quiet=number > 0)


def round_share(number: int, rounds: int) -> float:
    return SCHEDULES["cosine"](number / rounds)


class Node:
    def __init__(
        self,
        name: str,
        classes: list[str],
        files: list[ImageFile],
        labels: Tensor,
        initial: Weights,
        settings: Settings,
        device: str,
    ) -> None:
        """Of `settings` only the model's count. The coordinator cannot make a node load or read anything."""
        self.hello = describe(name, classes, initial, settings)
        self.fingerprint = digest_of(name, [file.digest for file in files], labels.tolist())
        self._files, self._labels, self._initial, self._settings, self._device = (
            files,
            labels,
            initial,
            settings,
            device,
        )
        self._inputs: dict[str, Inputs] = {}

    def answer(self, request: Message) -> Message:
        if request.facts.round is None:
            return Message(Facts(kind="hello", hello=self.hello))
        try:
            return Message(Facts(kind="update"), self._train(request.facts.round, request))
        except AdaptctlError as error:
            log.warning("%s: %s", self.hello.name, error)
            # The error's own text may name a file, so it stays here.
            diverged = "its loss is not finite. Lower lr and trunk_lr with --set"
            return Message(
                Facts(
                    kind="failed",
                    reason=diverged if isinstance(error, CheckFailed) else "its own log has the cause",
                )
            )

    def warm_up(self, compute: Compute) -> None:
        self._inputs_for(agreed_precision(self._settings, self._initial), compute)

    def _inputs_for(self, settings: Settings, compute: Compute) -> Inputs:
        key = digest_of(
            settings.train.needs_pixels,
            settings.train.augment,
            settings.model.int8_features,
            compute.precision,
        )
        if key not in self._inputs:
            images, int8 = FileSet(self._files), settings.model.int8_features
            self._inputs = {
                key: inputs_for(images, self._initial, settings.train, Engine.beside(compute, int8=int8))
            }
        return self._inputs[key]

    def _train(self, order: Round, request: Message) -> Tensors:
        model = self._settings.model.replace(int8_features=order.int8_features)
        settings = self._settings.replace(
            model=model, train=order.train, alignment=order.alignment, fada=order.fada
        )
        compute = choose_compute(self._device, order.train.precision)
        classifier = classifier_of(self._initial, takes_pixels=order.train.needs_pixels)
        classifier.load_state_dict(request.part("weights"), strict=False)
        training = Labelled(self._inputs_for(settings, compute), self._labels)
        disentangler = None
        with tempfile.TemporaryDirectory() as scratch:
            trainer = round_trainer(compute, order.seed, order.number, self.hello.name, scratch)
            if order.number == 0:
                Erm.fit(classifier, training, Validation([]), order.train.replace(keep="last"), trainer)
            else:
                disentangler = self._later_round(classifier, training, order, request, trainer)
        sent = labelled_as("weights", moving(classifier, settings))
        if disentangler:
            sent |= labelled_as("disentangler", tensors_of(disentangler))
        if order.fada.adversarial != "off":
            sent["features/trunk"] = self._features(
                classifier, training.inputs, order.fada.shared_features, compute
            )
        return sent

    def _later_round(
        self, classifier: Classifier, training: Labelled, order: Round, request: Message, trainer: Trainer
    ) -> Disentangler | None:
        disentangler, adversary = None, None
        if order.fada.disentangle:
            disentangler = Disentangler(self._initial)
            disentangler.load_state_dict(request.part("disentangler"))
        if order.fada.adversarial != "off":
            space = Space(classifier, order.alignment)
            adversary = space, Identifier(space.width, order.sources)
            space.load_state_dict(request.part("space"))
            adversary[1].load_state_dict(request.part("identifier"))
        share = round_share(order.number, order.fada.rounds)
        loop = order.train.replace(
            steps=order.fada.local_steps,
            schedule="constant",
            lr=LATER_RATE_SHARE * share * order.train.lr,
            trunk_lr=LATER_RATE_SHARE * share * order.train.trunk_lr,
        )
        classifier.set_trainable(loop, neck=True, hypothesis=True)
        neck_lr = share * order.fada.neck_lr
        trainer.fit(
            SourceRound(classifier, training, loop, neck_lr, trainer.compute, disentangler, adversary),
            loop,
            "round",
        )
        return disentangler

    def _features(self, classifier: Classifier, inputs: Inputs, most: int, compute: Compute) -> Tensor:
        """Always of the same images, with the classes about equal, in an order that does not show them."""
        chances = (1 / self._labels.bincount()[self._labels]).double().numpy()
        chosen = np.random.default_rng(0).choice(
            len(chances), min(most, len(chances)), False, chances / chances.sum()
        )
        with torch.no_grad(), compute.autocast():
            batches = torch.from_numpy(np.sort(chosen)).split(inputs.evaluation_batch_size)
            return torch.cat(
                [classifier.trunk(inputs.take(one).to(compute.device)).float().cpu() for one in batches]
            )


def read_node(
    data: Path, name: str, settings: Settings, initial: Callable[[int], Weights], device: str
) -> Node:
    """`initial` gives the untrained model for a number of classes."""
    manifest = LabelledData([data]).classes(settings.data.replace(held_out=0), seed=0)
    check_classes(manifest, [data])
    classes = sorted(manifest.classes, key=class_key)  # letter case must not change the order between nodes
    training = labelled_split(manifest, classes, "train")
    files, labels = training.images.files, torch.from_numpy(training.labels)
    return Node(name, classes, files, labels, initial(len(classes)), settings, device)
