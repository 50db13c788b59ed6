"""A classifier's adaptation, step by step."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from adaptctl.adaptation.fitting import Fitting
from adaptctl.artifacts.description import UNKNOWN, Scoring, VariantName
from adaptctl.artifacts.drift_references import Reference
from adaptctl.artifacts.pack import Pack
from adaptctl.artifacts.weights import Weights
from adaptctl.data.manifest import class_key
from adaptctl.data.site import Site, sample_site
from adaptctl.encoders.engines import choose_engine
from adaptctl.errors import InputError
from adaptctl.export.traced import with_graph
from adaptctl.hardware import has_torch, process_place
from adaptctl.methods.settings import Settings
from adaptctl.methods.table import DEFAULT_METHOD, METHODS, look_up
from adaptctl.records import file_digest, flatten
from adaptctl.settings.loop import Augmentation
from adaptctl.settings.profiles import adaptation_settings
from adaptctl.tasks.adapting import Adaptation, Judged, Request, SiteLabels
from adaptctl.tasks.classification.drift import reference_of
from adaptctl.tasks.classification.fitting import (
    Candidate,
    SurveyedSite,
    encode_site,
    fit_candidate,
    needs_torch,
)
from adaptctl.tasks.classification.folder import ClassifierFolder
from adaptctl.tasks.classification.judging import EncodedSite, judged_for_people
from adaptctl.tasks.classification.source_data import (
    SourceImages,
    check_source,
    load_source,
    open_other_sources,
)
from adaptctl.tasks.deployed import Succession
from adaptctl.verdict.findings import Finding, with_new_source
from adaptctl.verdict.spot_check import Tally
from adaptctl.verdict.succession import judge_new_source

HEAD_ONLY = {"trainable": "head"} | dict(flatten(Augmentation().model_dump(), "augment."))
log = logging.getLogger(__name__)


class ClassifierAdaptation(Adaptation[EncodedSite, Candidate]):
    source: ClassifierFolder
    deployed: ClassifierFolder | None
    settings: Settings

    def __init__(self, source: ClassifierFolder, deployed: ClassifierFolder | None, request: Request) -> None:
        self.source, self.deployed, self.seed = source, deployed, request.seed
        self.method = request.method or DEFAULT_METHOD
        method = look_up(METHODS, "method for a classifier", self.method)
        check_source(self.method, method, request)
        if process_place().size > 1:
            raise InputError(
                "Only `train` and a detector's `adapt` run under torchrun. Start this without it."
            )
        if method.adds_unknown and UNKNOWN in map(class_key, source.description.classes):
            raise InputError(
                f"{self.method} adds the class '{UNKNOWN}', which this model has. Use another method."
            )
        self.settings = settings = _settings_for(self.method, source, request)
        self._engine = choose_engine(
            request.device, settings.adapt.precision, int8=settings.model.int8_features
        )
        self.device = request.device
        if needs_torch(self.method, settings):
            from adaptctl.tasks.classification.in_torch import check_method

            check_method(method, source.weights(), settings, request.device)
        self._weights, summary = with_graph(source.weights()), source.summary()
        self._summary = summary and summary.for_features(int8=self._engine.is_int8)
        self._succession = Succession.of(source, deployed, is_pinned=request.is_pinned)
        self._others = open_other_sources(request.also, source, self.method)
        self._given: SourceImages | Pack | None = None
        fingerprint = None
        if request.features:
            self._given, fingerprint = (
                Pack.read(request.features, self._weights),
                file_digest(request.features),
            )
        elif request.source:
            self._given = SourceImages.read(request.source, source, settings.adapt.max_images)
            fingerprint = self._given.fingerprint
        self.other_inputs = [other.description.model_dump() for other in self._others], fingerprint

    def plan(self, site: Path) -> Site:
        return sample_site(site, self.settings.adapt.max_images, self.seed, decode=False)

    def encode(self, site: Site, fitting: Fitting) -> EncodedSite:
        images, files = encode_site(self._weights, site, self._engine)
        given = load_source(self._given, self._weights, self._engine) if self._given else None
        surveyed = SurveyedSite.of(self._weights, self._summary, images, self._engine, self.seed, given)
        return EncodedSite(site.root, files, surveyed)

    def fit(self, encoded: EncodedSite, fitting: Fitting) -> Candidate:
        return fit_candidate(
            self.method, self._weights, encoded.surveyed, self.settings, fitting, self._others
        )

    def judge(self, encoded: EncodedSite, candidate: Candidate, labels: SiteLabels) -> Judged:
        described, deployed, succession = self.source.description, self.deployed, None
        known = labels.by_image([UNKNOWN, *described.classes])
        models: dict[VariantName, tuple[Weights, Scoring]] = {"source": (self._weights, self.source.scoring)}
        references: dict[VariantName, Reference | None] = {"source": reference_of(self.source, self.device)}
        if deployed:
            weights = deployed.weights().with_tensors({}, graph=self._weights.graph)
            if self._succession:
                succession = self._judge_source(self._succession, weights, encoded, known)
            if not (succession and succession.decision == "accept"):
                models["current"] = weights, deployed.scoring
                references["current"] = reference_of(deployed, self.device)
        judged = judged_for_people(encoded, candidate, described.classes, models, known, self.seed)
        draft = judged.draft._replace(
            description=judged.draft.description.replace(lineage=described.lineage), references=references
        )
        decision, reasons = with_new_source(judged.decision, judged.reasons, succession)
        return replace(judged, decision=decision, reasons=reasons, draft=draft)

    def _judge_source(
        self, succession: Succession, deployed: Weights, encoded: EncodedSite, known: Mapping[str, str]
    ) -> Finding:
        site, classes = encoded.surveyed, self.source.description.classes
        logits = site.logits(deployed)
        old, new = (
            [classes[one] for one in each.argmax(axis=1)] for each in (logits, site.logits(self._weights))
        )
        tally = Tally.of([known.get(file.digest) for file in encoded.files], old, new)
        finding = judge_new_source(
            site.survey, site.consensus, logits, classes, tally, is_adapted=succession.is_adapted
        )
        return succession.allowing(finding)


def _settings_for(method: str, source: ClassifierFolder, request: Request) -> Settings:
    values = METHODS[method].values_for(source.recipe)
    settings = adaptation_settings(source.recipe, request.profile, request.settings, values)
    is_graph = source.description.architecture.library == "onnx"
    if not settings.adapt.needs_pixels or (has_torch() and not is_graph):
        return settings
    cause = "this model's trunk is only an ONNX graph" if is_graph else "torch is not installed"
    if "trainable" not in values:
        settings = adaptation_settings(source.recipe, request.profile, request.settings, values | HEAD_ONLY)
    if settings.adapt.needs_pixels:
        raise InputError(
            f"These settings train the trunk or augment its images, but {cause}. "
            "Use --method auto with trainable=head and no augment."
        )
    log.info("The model's recipe also trains the trunk, but %s. Adapting the head alone.", cause)
    return settings
