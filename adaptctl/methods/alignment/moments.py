"""Matching statistics: DAN's MMD (Long et al. 2015) and Deep CORAL (Sun and Saenko 2016)."""

from torch import Tensor

from adaptctl.methods.alignment.joint import JointTraining
from adaptctl.methods.losses import coral, mmd
from adaptctl.training.inputs import Batch


class Mmd(JointTraining):
    def terms(self, source: Tensor, site: Tensor, batch: Batch, progress: float) -> dict[str, Tensor]:
        return {
            "mmd": self.weight * mmd(self.space(self.classifier, source), self.space(self.classifier, site))
        }


class Coral(JointTraining):
    def terms(self, source: Tensor, site: Tensor, batch: Batch, progress: float) -> dict[str, Tensor]:
        return {
            "coral": self.weight
            * coral(self.space(self.classifier, source), self.space(self.classifier, site))
        }
