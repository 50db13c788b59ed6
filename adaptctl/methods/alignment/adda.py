"""ADDA: adversarial discriminative domain adaptation (Tzeng et al., CVPR 2017)."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from adaptctl.methods.alignment.adversary import Identifier, PairIdentifiers, Space
from adaptctl.methods.alignment.settings import AlignmentSettings
from adaptctl.methods.interface import Outcome, Setup
from adaptctl.models.classifier import Classifier, LinearNeck
from adaptctl.models.devices import Compute
from adaptctl.training.inputs import Batch, Inputs
from adaptctl.training.objective import Objective

SHARE_MEMORY = 0.95


class Adda(Objective):
    """`classifier` comes as the source model. What that makes of the source's features is fixed at once,
    and its trunk and neck then become the site's encoder.
    """

    features: Tensor
    vectors: Tensor
    answers: Tensor
    domains: Tensor
    chances: Tensor
    site_shares: Tensor

    def __init__(
        self,
        classifier: Classifier,
        site: Inputs,
        source_features: Tensor,
        space: Space,
        identifier: Identifier | PairIdentifiers,
        settings: AlignmentSettings,
        compute: Compute,
        domains: Tensor | None = None,
        weights: Tensor | None = None,
    ) -> None:
        """With several sources, `domains` says whose each feature is, and `weights` how much it counts."""
        super().__init__(classifier, site, compute)
        self.space, self.identifier, self.settings = space, identifier, settings
        with torch.no_grad():
            embeddings = classifier.eval().through_neck(source_features)
            vectors, answers = space(classifier, embeddings), classifier.classify(embeddings).argmax(dim=1)
        classes = classifier.hypothesis.out_features
        domains = torch.zeros_like(answers) if domains is None else domains
        chances = (1 if weights is None else weights) / answers.bincount()[answers]
        fixed = {"features": source_features, "vectors": vectors, "answers": answers, "domains": domains}
        for name, value in (fixed | {"chances": chances}).items():
            self.register_buffer(name, value, persistent=False)
        self.register_buffer("site_shares", torch.full((classes,), 1 / classes))

    def train(self, mode: bool = True) -> Self:
        """Without dropout, which the source's features never had and the identifier would seize on."""
        super().train(mode)
        for layer in self.classifier.modules():
            if isinstance(layer, nn.modules.dropout._DropoutNd):
                layer.eval()
        return self

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        classifier, settings = self.classifier, self.settings
        embeddings = classifier.embed(batch.inputs)
        site = self.space(classifier, embeddings)
        with torch.no_grad():
            self.site_shares.lerp_(
                classifier.classify(embeddings).softmax(dim=1).mean(dim=0), 1 - SHARE_MEMORY
            )
        # Against a source of equal classes, a site with a skewed mix could only match by being wrong.
        drawn = (self.chances * self.site_shares[self.answers] ** settings.site_mix).multinomial(
            len(site), True
        )
        own, accuracy = self.identifier.own_loss(self.vectors[drawn], self.domains[drawn], site.detach())
        # An identifier that guesses points nowhere, and the encoder would only drift.
        knows = (accuracy > settings.least_accuracy).float()
        losses = {"identifier": own, "encoder": knows * self.identifier.inverted_loss(site, from_site=True)}
        # BatchNorm in the neck holds the site's statistics, under which the source's features mean nothing.
        if settings.anchor and isinstance(classifier.neck, LinearNeck):
            logits = classifier.classify(classifier.through_neck(self.features[drawn]))
            losses["anchor"] = settings.anchor * functional.cross_entropy(logits, self.answers[drawn])
        return losses


def adda(setup: Setup) -> Outcome:
    assert setup.source
    classifier, settings = setup.classifier, setup.settings
    space = Space(classifier, settings.alignment)
    with torch.no_grad():
        space.calibrate(classifier, classifier.eval().through_neck(setup.source.features))
    torch.manual_seed(setup.trainer.seed)
    identifier = Identifier(space.width)
    classifier.set_trainable(settings.adapt, neck=True, hypothesis=False)
    objective = Adda(
        classifier,
        setup.inputs,
        setup.source.features,
        space,
        identifier,
        settings.alignment,
        setup.trainer.compute,
    )
    setup.trainer.fit(objective, settings.adapt, "adda")
    return Outcome()
