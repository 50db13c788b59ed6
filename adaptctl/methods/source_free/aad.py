"""AaD, attracting and dispersing (Yang et al., NeurIPS 2022)."""

import torch
from torch import Tensor
from torch.nn import functional

from adaptctl.methods.interface import Outcome, Setup
from adaptctl.methods.losses import attraction, dispersion
from adaptctl.training.inputs import Batch
from adaptctl.training.objective import Objective


class Aad(Objective):
    """Unlike in the paper, a neighbour must show another scene: a burst would only confirm itself."""

    embedding_bank: Tensor
    probability_bank: Tensor
    scenes: Tensor

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup.classifier, setup.inputs, setup.trainer.compute)
        self.settings = setup.settings.aad
        width, classes = setup.classifier.hypothesis.in_features, setup.classifier.hypothesis.out_features
        self.register_buffer("embedding_bank", torch.zeros(len(setup.inputs), width))
        self.register_buffer("probability_bank", torch.zeros(len(setup.inputs), classes))
        scenes = setup.survey.scenes + torch.arange(len(setup.inputs))  # beyond the survey's sample: one each
        scenes[setup.survey.rows] = torch.from_numpy(setup.survey.scene_of_row)
        self.register_buffer("scenes", scenes, persistent=False)

    def start_epoch(self, epoch: int) -> None:
        if epoch == 0:
            self._remember(torch.arange(len(self.inputs)), *self.infer(self.inputs))

    def _remember(self, indices: Tensor, embeddings: Tensor, logits: Tensor) -> None:
        self.embedding_bank[indices] = functional.normalize(embeddings.detach(), dim=1)
        self.probability_bank[indices] = logits.detach().softmax(dim=1)

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        embeddings = self.classifier.embed(batch.inputs)
        logits = self.classifier.classify(embeddings)
        self._remember(batch.indices, embeddings, logits)
        with torch.autocast(logits.device.type, enabled=False):
            similarity = self.embedding_bank[batch.indices] @ self.embedding_bank.T
            similarity[self.scenes[batch.indices, None] == self.scenes] = -torch.inf
            nearest = similarity.topk(min(self.settings.neighbours, len(self.scenes)))
            neighbours = self.probability_bank[nearest.indices] * nearest.values.isfinite().unsqueeze(2)
            probabilities = logits.softmax(dim=1)
            return {
                "attraction": attraction(probabilities, neighbours),
                "dispersion": (1 + 10 * progress) ** -self.settings.decay * dispersion(probabilities),
            }


def aad(setup: Setup) -> Outcome:
    setup.classifier.set_trainable(setup.settings.adapt, neck=True, hypothesis=True)
    setup.trainer.fit(Aad(setup), setup.settings.adapt, "aad")
    return Outcome()
