"""Taking in a detector that was trained elsewhere."""

from pathlib import Path

from adaptctl.data.class_lists import read_class_list
from adaptctl.data.settings import ClassMap
from adaptctl.errors import InputError
from adaptctl.methods.detection.settings import DetectorAdaptSettings, DetectorSettings
from adaptctl.models.detector_weights import DetectorWeights
from adaptctl.models.importers.checkpoint.detectors import convert_detector
from adaptctl.models.importers.checkpoint.reading import read_state
from adaptctl.models.settings import DetectorModelSettings
from adaptctl.settings.profiles import adaptation_settings
from adaptctl.tasks.detection.folder import detector_draft
from adaptctl.tasks.importing import Imported, ImportRequest


def import_detector(request: ImportRequest) -> Imported:
    if request.source:
        raise InputError("--source is for classifiers. Leave it out.")
    state, listed = read_state(Path(request.weights)), read_class_list(request.class_list(), 1)
    names, weights = convert_detector(state, request.arch or "", listed, request.stated)
    settings = adaptation_settings(
        imported_recipe(weights, request.weights), request.profile, request.settings
    )
    return Imported(detector_draft(names, weights, ClassMap(), None), settings)


def imported_recipe(weights: DetectorWeights, file: str) -> DetectorSettings:
    """Gentler rates than the light default's: these networks are wider, and most have frozen BatchNorm."""
    framing, architecture = weights.framing, weights.architecture
    model = DetectorModelSettings(
        backbone=architecture.backbone,
        weights=file,
        size=framing.size,
        max_size=framing.max_size,
        crop=min(framing.size, 448),
        norm=architecture.norm,
        frozen_stride=4,
    )
    return DetectorSettings(model=model, adapt=DetectorAdaptSettings(lr=1e-4, trunk_lr=2e-5, rois=128))
