"""DANN (Ganin et al. 2016) and CDANN (Li et al. 2018) between training domains, in DomainBed's form.

There is no gradient reversal: the identifier and the classifier take turns.
"""

from itertools import pairwise
from typing import Annotated, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from adaptctl.methods.alignment.adversary import fixed
from adaptctl.methods.generalization.erm import Erm
from adaptctl.settings.search import Hyperparameters, LogUniform, OneOf
from adaptctl.settings.values import Share
from adaptctl.training.inputs import Batch


class DannSearch(Hyperparameters):
    strength: Annotated[NonNegativeFloat, LogUniform(-2, 2), Field(alias="lambda")] = 1.0
    d_steps_per_g_step: Annotated[PositiveInt, LogUniform(0, 3, base=2, whole=True)] = 1
    grad_penalty: Annotated[NonNegativeFloat, LogUniform(-2, 1)] = 0.0
    weight_decay_d: Annotated[NonNegativeFloat, LogUniform(-6, -2)] = 0.0
    beta1: Annotated[Share, OneOf((0.0, 0.5))] = 0.5
    mlp_depth: Annotated[int, Field(ge=2, le=20), OneOf((3, 4, 5))] = 3
    mlp_width: Annotated[int, Field(ge=1, le=8192), LogUniform(6, 10, base=2, whole=True)] = 256
    mlp_dropout: Annotated[Share, OneOf((0.0, 0.1, 0.5))] = 0.0


class Dann(Erm):
    search = DannSearch
    aligns_embeddings = compares_domains = True
    conditional: ClassVar[bool] = False

    def build(self) -> None:
        hypothesis, hparams = self.classifier.hypothesis, self.hparams
        widths = [hypothesis.in_features, *[hparams.mlp_width] * (hparams.mlp_depth - 1)]
        hidden = [
            layer
            for pair in pairwise(widths)
            for layer in (nn.Linear(*pair), nn.Dropout(hparams.mlp_dropout), nn.ReLU())
        ]
        self.adversary = nn.ModuleDict(
            {"mlp": nn.Sequential(*hidden, nn.Linear(widths[-1], self.domain_count))}
        )
        if self.conditional:
            self.adversary["classes"] = nn.Embedding(hypothesis.out_features, hypothesis.in_features)

    def optimizer_options(self) -> dict[nn.Parameter, dict[str, object]]:
        both: dict[str, object] = {"betas": (self.hparams.beta1, 0.9)}
        own = both | {"weight_decay": self.hparams.weight_decay_d}
        return dict.fromkeys(self.parameters(), both) | dict.fromkeys(self.adversary.parameters(), own)

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        labels, turns = self.labels[batch.indices], self.hparams.d_steps_per_g_step
        if (self.step + 1) % (turns + 1) < turns:
            with torch.no_grad():
                embeddings = self.classifier.embed(batch.inputs)
            return {"identifier": self.identifier_loss(embeddings.requires_grad_(), labels)}
        embeddings = self.classifier.embed(batch.inputs)
        with fixed(self.adversary):
            confusion = -self.hparams.strength * self.identifier_loss(embeddings, labels)
        return self.supervised(self.classifier.classify(embeddings), batch) | {"confusion": confusion}

    def identifier_loss(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        vectors = self.at_unit_scale(embeddings)
        if self.conditional:
            vectors = vectors + self.adversary["classes"](labels)
        domains = torch.arange(self.domain_count, device=labels.device)
        with torch.autocast(labels.device.type, enabled=False):
            logits = self.adversary["mlp"](vectors)
        each = functional.cross_entropy(
            logits, domains.repeat_interleave(len(labels) // len(domains)), reduction="none"
        )
        counts = labels.bincount()
        loss = (each / (counts[labels] * len(counts))).sum() if self.conditional else each.mean()
        if self.hparams.grad_penalty:
            (slopes,) = torch.autograd.grad(each.sum(), vectors, create_graph=True)
            loss = loss + self.hparams.grad_penalty * slopes.square().sum(dim=1).mean()
        return loss


class Cdann(Dann):
    conditional = True
