"""From a site's features to a judged candidate, in memory. `adapt` and the benchmarks add the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from adaptctl.adaptation.auto import SourceFeatures, auto
from adaptctl.adaptation.consensus import label_scenes
from adaptctl.adaptation.fitting import Fitting
from adaptctl.adaptation.survey import Survey, survey_site
from adaptctl.arrays import Floats
from adaptctl.artifacts.description import Scoring
from adaptctl.artifacts.source_summary import SourceSummary
from adaptctl.artifacts.weights import Weights
from adaptctl.data.files import ImageFile, warn_unreadable
from adaptctl.data.site import Site, require_two
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.features import trunk_features
from adaptctl.encoders.image_sets import FileSet, KnownFeatures
from adaptctl.hardware import threads_for
from adaptctl.methods.settings import Settings
from adaptctl.methods.table import DEFAULT_METHOD, METHODS
from adaptctl.runtime.head import Head, relative_entropy
from adaptctl.tasks.classification.source_data import OtherSource
from adaptctl.verdict.classifier import Verdict, judge


@dataclass(frozen=True)
class SurveyedSite:
    images: KnownFeatures
    """Through the source's trunk."""
    engine: Engine
    survey: Survey
    consensus: Floats
    """[scenes, classes]: what the scenes, taken together, say of their own classes."""
    given: SourceFeatures | None

    @classmethod
    def of(
        cls,
        source: Weights,
        summary: SourceSummary | None,
        images: KnownFeatures,
        engine: Engine,
        seed: int,
        given: SourceFeatures | None = None,
    ) -> Self:
        if given and not summary:
            summary = SourceSummary.if_complete(given.features, given.labels, source.classes)
        head = Head.of(source)
        with threads_for(len(images.values)):
            survey = survey_site(images.values, head.logits(images.values), head.directions, summary, seed)
            return cls(images, engine, survey, label_scenes(survey), given)

    def logits(self, weights: Weights) -> Floats:
        return Head.of(weights).logits(self.images.features(weights, self.engine))

    def probabilities(self, weights: Weights, scoring: Scoring) -> Floats:
        """For the survey's images."""
        features = self.images.features(weights, self.engine)[self.survey.rows]
        return Head.of(weights).probabilities(features, scoring)


class Candidate(NamedTuple):
    weights: Weights
    unknown_entropy: float | None = None


def needs_torch(method: str, settings: Settings) -> bool:
    return method != DEFAULT_METHOD or settings.adapt.needs_pixels


def fit_candidate(
    method: str,
    source: Weights,
    site: SurveyedSite,
    settings: Settings,
    fitting: Fitting,
    others: Sequence[OtherSource] = (),
) -> Candidate:
    if needs_torch(method, settings):
        from adaptctl.tasks.classification.in_torch import fit_in_torch

        return fit_in_torch(METHODS[method], source, site, settings, fitting, others)
    features = site.images.values
    with threads_for(settings.adapt.batch_size):
        weights = auto(source, features, site.survey, site.consensus, site.given, settings.adapt, fitting)
    return Candidate(weights)


def judge_candidate(
    site: SurveyedSite, candidate: Candidate, classes: Sequence[str], deployed: Weights | None = None
) -> Verdict:
    logits, border = site.logits(candidate.weights), candidate.unknown_entropy
    rejected = None if border is None else relative_entropy(logits) > border
    return judge(
        site.survey, site.consensus, logits, classes, site.logits(deployed) if deployed else None, rejected
    )


def encode_site(source: Weights, site: Site, engine: Engine) -> tuple[KnownFeatures, list[ImageFile]]:
    """The source trunk's pass over a site, and the files that turned out to be readable."""
    found = trunk_features(source, site.files, engine)
    warn_unreadable({path: error.cause for path, error in found.unreadable.items()})
    require_two(site.given, found.files)
    return KnownFeatures(FileSet(found.files), source.trunk_digest, found.values), found.files
