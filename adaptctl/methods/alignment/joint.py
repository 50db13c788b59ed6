"""What the methods that have the source's images share: its cross-entropy, beside a term of their own."""

import torch
from torch import Tensor
from torch.nn import functional

from adaptctl.methods.alignment.adversary import Space
from adaptctl.methods.interface import Outcome, Setup
from adaptctl.training.inputs import Batch
from adaptctl.training.objective import Objective


class JointTraining(Objective):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup.classifier, setup.inputs, setup.trainer.compute)
        assert setup.source and setup.source.inputs
        torch.manual_seed(setup.trainer.seed)
        self.source_inputs, self.labels = setup.source.inputs, setup.source.labels
        self.chances = 1 / self.labels.bincount()[self.labels]
        self.weight = setup.settings.alignment.weight
        self.space = Space(setup.classifier, setup.settings.alignment)
        with torch.no_grad():
            self.space.calibrate(
                setup.classifier, setup.classifier.eval().through_neck(setup.source.features)
            )

    def site_view(self, inputs: Tensor) -> Tensor:
        return inputs

    def terms(self, source: Tensor, site: Tensor, batch: Batch, progress: float) -> dict[str, Tensor]:
        """The method's own, from the embeddings of two equal batches."""
        raise NotImplementedError

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        drawn = self.chances.multinomial(len(batch.indices), replacement=True)
        inputs = self.source_inputs.take(drawn, int(torch.randint(2**31, ()))).to(batch.inputs.device)
        # In one batch, so that BatchNorm has one set of statistics, which is the one that gets deployed.
        source, site = self.classifier.embed(torch.cat([inputs, self.site_view(batch.inputs)])).chunk(2)
        supervised = functional.cross_entropy(
            self.classifier.classify(source), self.labels[drawn].to(source.device)
        )
        with torch.autocast(source.device.type, enabled=False):
            return {"cross_entropy": supervised, **self.terms(source, site, batch, progress)}

    @classmethod
    def run(cls, setup: Setup) -> Outcome:
        setup.classifier.set_trainable(setup.settings.adapt, neck=True, hypothesis=False)
        setup.trainer.fit(cls(setup), setup.settings.adapt, cls.__name__.lower())
        return Outcome()
