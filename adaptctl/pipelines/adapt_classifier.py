"""A classifier's adaptation, from the request to the judged candidate."""

from dataclasses import asdict
from pathlib import Path

from adaptctl.data.manifest import class_key
from adaptctl.errors import InputError
from adaptctl.evaluation.source_summary import SourceSummary
from adaptctl.methods.table import DEFAULT_METHOD, METHODS, look_up
from adaptctl.models.folder import ModelFolder, write_variants
from adaptctl.models.layout import SUMMARY_FILE
from adaptctl.models.weights import Weights
from adaptctl.pipelines.other_models import open_other_sources
from adaptctl.pipelines.proposal import propose
from adaptctl.pipelines.site_images import SiteImages, sample_site
from adaptctl.pipelines.site_report import write_site_files
from adaptctl.pipelines.site_run import Judged, Page, Request, Site
from adaptctl.runtime.description import UNKNOWN, Description, ModelDescription
from adaptctl.settings.profiles import adaptation_settings
from adaptctl.training.devices import choose_compute
from adaptctl.training.loop import Trainer


class ClassifierAdaptation:
    def __init__(self, parent: ModelFolder, in_use: ModelFolder | None, request: Request) -> None:
        self.method = request.method or DEFAULT_METHOD
        self._chosen = chosen = look_up(METHODS, "method for a classifier", self.method)
        self.settings = adaptation_settings(parent.recipe, request.profile, request.settings, chosen.values)
        self.compute = choose_compute(request.device, self.settings.adapt.precision)
        self._parent, self._in_use, self._seed = parent, in_use, request.seed
        if chosen.adds_unknown and UNKNOWN in map(class_key, parent.description.classes):
            raise InputError(
                f"{self.method} adds the class '{UNKNOWN}', which this model has. Use another method."
            )
        self._source = parent.weights(parent.description.deployed)
        chosen.require(self._source.classifier(takes_pixels=self.settings.adapt.needs_pixels))
        self._summary = _summary_of(parent, self._source)
        self._current = in_use.weights(in_use.description.deployed) if in_use else None
        self._others = open_other_sources(request.also, parent, self.method)
        self.other_inputs = [other.description.model_dump() for other in self._others]

    def read_site(self, site: Path) -> Site:
        return sample_site(site, self.settings.adapt.max_images, self._seed, decode=False)

    def run(self, site: Site, trainer: Trainer, folder: Path) -> Judged:
        parent, source, settings, current = self._parent, self._source, self.settings, self._current
        images = SiteImages.through(
            source, site.given, site.files, self.compute, settings.model.int8_features
        )
        classes = parent.description.classes
        proposal = propose(
            self._chosen, source, self._summary, classes, images, settings, trainer, current, self._others
        )
        verdict = proposal.verdict
        scoring = {"temperature": verdict.temperature, "unknown_entropy": proposal.unknown_entropy}
        variants = write_variants(
            folder, parent, source, proposal.candidate, self._in_use, current, **scoring
        )
        if self._summary:
            self._summary.write(folder / SUMMARY_FILE)

        def site_files(description: Description) -> Page:
            assert isinstance(description, ModelDescription)
            written = ModelFolder(folder, description, settings, parent.recipe)
            return write_site_files(written, current or source, proposal, images, site.root, self._seed)

        return Judged(
            verdict.decision,
            verdict.reasons,
            asdict(verdict.evidence),
            len(images.files),
            variants,
            site_files,
        )


def _summary_of(parent: ModelFolder, source: Weights) -> SourceSummary | None:
    """A summary describes one trunk's features, so it is void once adaptation has changed the trunk."""
    file = parent.path / SUMMARY_FILE
    if not file.is_file():
        return None
    adapted = parent.description.deployed != "source"
    if adapted and source.trunk_digest != parent.weights("source").trunk_digest:
        return None
    return SourceSummary.read(file, source.classes, source.architecture.feature_width)
