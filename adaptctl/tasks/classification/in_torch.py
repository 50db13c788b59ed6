"""Running a method that trains in torch."""

from collections.abc import Sequence

import torch

from adaptctl.adaptation.fitting import Fitting
from adaptctl.artifacts.weights import Weights
from adaptctl.encoders.image_sets import KnownFeatures, pictures_of
from adaptctl.export.trunk_tracing import checked_on
from adaptctl.methods.interface import Peer, Setup, Source
from adaptctl.methods.settings import Settings
from adaptctl.methods.table import Method, code_of
from adaptctl.models.classifier import Classifier
from adaptctl.models.devices import choose_compute
from adaptctl.models.weights import classifier_of, updated
from adaptctl.tasks.classification.fitting import Candidate, SurveyedSite
from adaptctl.tasks.classification.source_data import OtherSource
from adaptctl.training.inputs import Inputs, inputs_for
from adaptctl.training.loop import Trainer


def check_method(method: Method, source: Weights, settings: Settings, device: str) -> None:
    choose_compute(device, settings.adapt.precision)
    if method.require:
        code_of(method.require)(classifier_of(source, takes_pixels=settings.adapt.needs_pixels))


def fit_in_torch(
    method: Method,
    source: Weights,
    site: SurveyedSite,
    settings: Settings,
    fitting: Fitting,
    others: Sequence[OtherSource],
) -> Candidate:
    loop = settings.adapt

    def taking_the_site(weights: Weights) -> tuple[Classifier, Inputs]:
        classifier = classifier_of(weights, takes_pixels=loop.needs_pixels)
        return classifier, inputs_for(site.images, weights, loop, site.engine)

    classifier, inputs = taking_the_site(source)
    peers = [Peer(*taking_the_site(other.weights), other.columns) for other in others]
    given = None
    if site.given:
        features, labels, images = site.given
        known = KnownFeatures(images, source.trunk_digest, features) if images else None
        own = inputs_for(known, source, loop, site.engine) if known else None
        given = Source(torch.from_numpy(features), torch.from_numpy(labels), own)
    trainer = Trainer.of(fitting, loop.precision)
    setup = Setup(classifier, inputs, site.survey, site.consensus, peers, settings, trainer, given)
    outcome = code_of(method.run)(setup)
    candidate = updated(source, classifier)
    if loop.trainable != "head" and candidate.is_finite:  # the verdict refuses one that is not
        candidate = checked_on(candidate, pictures_of(site.images, candidate))
    return Candidate(candidate, outcome.unknown_entropy)
