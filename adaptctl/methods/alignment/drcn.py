"""DRCN (Ghifary et al., ECCV 2016): the encoder also rebuilds the site's images from damaged copies."""

import torch
from torch import Tensor
from torch.nn import functional

from adaptctl.methods.alignment.adversary import small_network
from adaptctl.methods.alignment.joint import JointTraining
from adaptctl.methods.interface import Setup
from adaptctl.training.inputs import Batch

DAMAGED_SHARE = 0.2
REBUILT_SIDE = 16
DECODER_WIDTH = 256


def _to_rebuild(inputs: Tensor) -> Tensor:
    """A small copy of each image or, where the trunk is frozen and cached, its features."""
    if inputs.is_floating_point():
        return functional.normalize(inputs, dim=1) * inputs.shape[1] ** 0.5
    return functional.adaptive_avg_pool2d(inputs.permute(0, 3, 1, 2) / 64 - 2, REBUILT_SIDE).flatten(1)


class Drcn(JointTraining):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        outputs = _to_rebuild(setup.inputs.take(torch.arange(1))).shape[1]
        self.decoder = small_network(setup.classifier.hypothesis.in_features, outputs, DECODER_WIDTH)

    def site_view(self, inputs: Tensor) -> Tensor:
        shape = inputs.shape if inputs.is_floating_point() else (*inputs.shape[:3], 1)
        return inputs * (torch.rand(shape, device=inputs.device) >= DAMAGED_SHARE)

    def terms(self, source: Tensor, site: Tensor, batch: Batch, progress: float) -> dict[str, Tensor]:
        rebuilt = self.decoder(functional.layer_norm(site, site.shape[1:]))
        return {"reconstruction": self.weight * functional.mse_loss(rebuilt, _to_rebuild(batch.inputs))}
