"""Where two domains are compared, and the network that tells them apart."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from adaptctl.methods.alignment.settings import AlignmentSettings
from adaptctl.methods.losses import domain_loss, inverted_label_loss
from adaptctl.models.classifier import Classifier

HIDDEN_WIDTH = 128


class Space(nn.Module):
    """Embeddings -> the standardised vectors that get aligned.

    On a strong frozen trunk the embeddings differ mostly in ways that the classes ignore, and aligning
    those gains nothing. So by default the vectors are the class probabilities.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, classifier: Classifier, settings: AlignmentSettings) -> None:
        super().__init__()
        self.of_probabilities = settings.space == "probabilities"
        hypothesis = classifier.hypothesis
        self.width = hypothesis.out_features if self.of_probabilities else hypothesis.in_features
        self.register_buffer("centre", torch.zeros(self.width))
        self.register_buffer("spread", torch.ones(()))

    def calibrate(self, classifier: Classifier, source_embeddings: Tensor) -> None:
        with torch.no_grad():
            vectors = self._raw(classifier, source_embeddings)
        self.centre.copy_(vectors.mean(dim=0))
        self.spread.copy_((vectors - vectors.mean(dim=0)).square().mean().sqrt().clamp(min=1e-6))

    def forward(self, classifier: Classifier, embeddings: Tensor) -> Tensor:
        return (self._raw(classifier, embeddings) - self.centre) / self.spread

    def _raw(self, classifier: Classifier, embeddings: Tensor) -> Tensor:
        return classifier.classify(embeddings).softmax(dim=1) if self.of_probabilities else embeddings


def small_network(inputs: int, outputs: int, hidden: int = HIDDEN_WIDTH) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden),
        nn.LeakyReLU(0.2),
        nn.Linear(hidden, hidden),
        nn.LeakyReLU(0.2),
        nn.Linear(hidden, outputs),
    )


class Identifier(nn.Module):
    """Says which domain a vector is from: one of `sources` or, in its last output, the site."""

    def __init__(self, width: int, sources: int = 1) -> None:
        super().__init__()
        self.layers = small_network(width, sources + 1)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.layers(vectors).float()

    def own_loss(self, source: Tensor, domains: Tensor, site: Tensor) -> tuple[Tensor, Tensor]:
        """Its loss at telling the domains apart, and its accuracy at telling the site from the rest."""
        from_source, from_site = self(torch.cat([source, site])).split([len(source), len(site)])
        loss = domain_loss(from_source, domains, from_site)
        as_site = [(logits.softmax(dim=1)[:, -1] > 0.5).float().mean() for logits in (from_source, from_site)]
        return loss, (1 - as_site[0] + as_site[1]) / 2

    def inverted_loss(self, vectors: Tensor, *, from_site: bool) -> Tensor:
        """Of whatever made `vectors`, for not passing as the other side. The identifier stays fixed."""
        with fixed(self):
            return inverted_label_loss(self(vectors), from_site=from_site)

    def for_source(self, source: int) -> Identifier:
        return self


class PairIdentifiers(nn.Module):
    """One binary identifier for each source and the site, as FADA's paper has it."""

    def __init__(self, width: int, sources: int) -> None:
        super().__init__()
        self.pairs = [Identifier(width) for _ in range(sources)]
        self.registered = nn.ModuleList(self.pairs)

    def own_loss(self, source: Tensor, domains: Tensor, site: Tensor) -> tuple[Tensor, Tensor]:
        results = [
            self.pairs[domain].own_loss(source[own], torch.zeros_like(domains[own]), site)
            for domain in domains.unique().tolist()
            for own in [domains == domain]
        ]
        losses, accuracies = (torch.stack(part).mean() for part in zip(*results, strict=True))
        return losses, accuracies

    def inverted_loss(self, vectors: Tensor, *, from_site: bool) -> Tensor:
        return torch.stack([pair.inverted_loss(vectors, from_site=from_site) for pair in self.pairs]).mean()

    def for_source(self, source: int) -> Identifier:
        return self.pairs[source]


@contextmanager
def fixed(module: nn.Module) -> Iterator[None]:
    """Gradients pass through `module` without reaching its parameters."""
    module.requires_grad_(False)
    try:
        yield
    finally:
        module.requires_grad_(True)
