"""A detector's adaptation, step by step."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from adaptctl.adaptation.fitting import Fitting
from adaptctl.artifacts.description import VariantName
from adaptctl.artifacts.drafts import Draft, Scored
from adaptctl.artifacts.weights import values_digest
from adaptctl.data.images import decode
from adaptctl.data.labelled import LabelledData
from adaptctl.data.manifest import BoxManifest
from adaptctl.data.site import Site, SiteRecord, sample_site
from adaptctl.errors import InputError
from adaptctl.methods.detection.interface import Adapted, DetectorSetup
from adaptctl.methods.detection.settings import DetectorSettings
from adaptctl.methods.detection.table import DETECTOR_METHODS
from adaptctl.methods.table import look_up
from adaptctl.models.detecting import TorchDetector
from adaptctl.models.detector_weights import DetectorWeights, initial_detector
from adaptctl.models.devices import choose_compute
from adaptctl.reports.detector import BoxReport
from adaptctl.settings.profiles import SOURCE_SECTIONS, adaptation_settings
from adaptctl.tasks.adapting import Adaptation, Judged, Request, SiteLabels
from adaptctl.tasks.deployed import Succession
from adaptctl.tasks.detection.folder import DetectorFolder
from adaptctl.tasks.detection.labelled import labelled_frames
from adaptctl.tasks.detection.sizing import steps_for
from adaptctl.training.frames import Frames, LabelledFrames
from adaptctl.training.loop import Trainer
from adaptctl.training.peers import among_processes
from adaptctl.verdict.box_survey import BoxSurvey, survey_boxes
from adaptctl.verdict.detector import judge_boxes, judge_new_detector
from adaptctl.verdict.findings import with_new_source
from adaptctl.verdict.spot_check import PICTURE_CHOICES, spot_check_of

SIZES_READ = 16


class FramedSite(NamedTuple):
    site: Site
    frames: Frames
    source: LabelledFrames | None


class DetectorAdaptation(Adaptation[FramedSite, Adapted]):
    source: DetectorFolder
    deployed: DetectorFolder | None
    settings: DetectorSettings

    def __init__(self, source: DetectorFolder, deployed: DetectorFolder | None, request: Request) -> None:
        self.method = request.method or ("tdd" if request.source else "mean-teacher")
        self._chosen = chosen = look_up(DETECTOR_METHODS, "method for a detector", self.method)
        if chosen.needs_source and not request.source:
            raise InputError(
                f"{self.method} needs the labelled source images. Give --source DATA, "
                "or use --method mean-teacher."
            )
        if request.source and not chosen.needs_source:
            raise InputError(f"{self.method} does not use --source. Leave it out, or use --method tdd.")
        if request.also or request.features:
            raise InputError("--also and --features are for classifiers. Leave them out.")
        fixed = ("model", "train") if request.source else SOURCE_SECTIONS
        self.settings = adaptation_settings(
            source.recipe, request.profile, request.settings, chosen.values, fixed
        )
        if (
            self.settings.tdd.restart
            and chosen.needs_source
            and source.description.architecture.parts is None
        ):
            raise InputError("tdd.restart needs a model from `adaptctl train`. Add --set restart=false.")
        self.settings = self.settings.replace(adapt=among_processes(self.settings.adapt))
        self._compute = choose_compute(request.device, self.settings.adapt.precision)
        self.source, self.deployed, self.seed, self.device = source, deployed, request.seed, request.device
        self._weights = source.weights()
        self._succession = Succession.of(source, deployed, is_pinned=request.is_pinned)
        self._data = self._read_source(request) if request.source else None
        self.other_inputs = self._data and self._data.fingerprint

    def _read_source(self, request: Request) -> BoxManifest:
        described = self.source.description
        data = LabelledData(request.source).boxes_for(
            described.classes, described.class_map, self.settings.data
        )
        held_out = self.source.held_out_digests()
        data = data.replace(samples=[s for s in data.split("train") if s.digest not in held_out])
        if not any(sample.objects for sample in data.samples):
            raise InputError(
                "--source has no training image with a box. Give the data that the model was trained on."
            )
        return data

    def plan(self, site: Path) -> Site:
        """The number of steps follows the size of the site."""
        images = sample_site(site, self.settings.adapt.max_images, self.seed, decode=True)
        sizes = [decode(file.path, 1).size for file in images.files[:SIZES_READ]]
        steps = steps_for(self.settings.adapt, self.settings.model, sizes, len(images.files))
        self.settings = self.settings.replace(adapt=self.settings.adapt.replace(steps=steps))
        return images

    def encode(self, site: Site, fitting: Fitting) -> FramedSite:
        """The backbone learns, so images are only framed, as training comes to them."""
        framing, classes = self._weights.framing, self.source.description.classes
        labelled = labelled_frames(self._data, classes, framing) if self._data else None
        return FramedSite(site, Frames([file.path for file in site.files], framing), labelled)

    def fit(self, encoded: FramedSite, fitting: Fitting) -> Adapted:
        settings, classes = self.settings, self.source.description.classes
        restarts = encoded.source and settings.tdd.restart
        start = initial_detector(settings.model, len(classes), self.seed) if restarts else self._weights
        trainer = Trainer.of(fitting, settings.adapt.precision)
        return self._chosen.run(
            DetectorSetup(start, classes, encoded.frames, encoded.source, settings, trainer)
        )

    def judge(self, encoded: FramedSite, candidate: Adapted, labels: SiteLabels) -> Judged:
        """A detector's labels compare two particular models, so earlier ones say nothing here."""
        site, classes, periods = encoded.site, self.source.description.classes, candidate.counts.periods()
        by_path = {file.path: file for file in site.files}

        def survey(weights: DetectorWeights) -> BoxSurvey:
            return survey_boxes(TorchDetector(weights, self._compute.device), list(by_path), self.seed)

        deployed, succession = self.deployed, None
        of_source, after = survey(self._weights), survey(candidate.weights)
        before = survey(deployed.weights()) if deployed else of_source
        if self._succession:
            finding = judge_new_detector(before, of_source, classes, is_adapted=self._succession.is_adapted)
            succession = self._succession.allowing(finding)
            if succession.decision == "accept":
                deployed, before = None, of_source
        verdict = judge_boxes(before, after, periods, classes, of_source if deployed else None)
        decision, reasons = with_new_source(verdict.decision, verdict.reasons, succession)

        draft, (old, new, same) = self._draft(candidate.weights, deployed), PICTURE_CHOICES
        surveyed, differs = [by_path[path] for path in after.paths], before.differs_from(after)
        left, right = ([answer if one else same for one in differs] for answer in (old, new))
        compared = [values_digest(variant.tensors) for variant in draft.variants.values()]
        check = spot_check_of(compared, site.root, surveyed, left, right, np.arange(len(surveyed)), self.seed)
        record = SiteRecord.of(site.root, site.files, check)
        names = [path.relative_to(site.root).as_posix() for path in after.paths]
        report = BoxReport(record, names, before, after, periods, verdict.evidence)
        return Judged(decision, reasons, asdict(verdict.evidence), len(by_path), draft, record, report)

    def _draft(self, candidate: DetectorWeights, deployed: DetectorFolder | None) -> Draft:
        kept: dict[VariantName, DetectorFolder] = {"source": self.source}
        if deployed:
            kept["current"] = deployed
        variants = {name: Scored(one.weights().tensors, one.scoring) for name, one in kept.items()}
        references = {name: one.reference(self.device) for name, one in kept.items()}
        return Draft(
            self.source.description, variants | {"candidate": Scored(candidate.tensors)}, {}, references
        )
