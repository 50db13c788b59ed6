"""A detector's scores on labelled images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from adaptctl.artifacts.description import DetectorDescription, VariantName
from adaptctl.data.images import all_readable
from adaptctl.data.labelled import LabelledData
from adaptctl.data.manifest import BoxManifest
from adaptctl.errors import InputError
from adaptctl.methods.detection.settings import DetectorSettings
from adaptctl.metrics.average_precision import BoxScores, score_boxes
from adaptctl.progress import track
from adaptctl.records import StrPath
from adaptctl.runtime.detector import Found, OnnxDetector
from adaptctl.runtime.model_file import ModelFile
from adaptctl.settings.profiles import Overrides
from adaptctl.tasks.detection.folder import DetectorFolder
from adaptctl.tasks.scoring import Scorer, Validation


@dataclass(frozen=True)
class ValidateDetectorResult(Validation, BoxScores):
    pass


class DetectorScorer(Scorer):
    result = ValidateDetectorResult

    def __init__(
        self, description: DetectorDescription, profile: StrPath | None, settings: Overrides | None
    ) -> None:
        self._description, self._reading = description, DetectorSettings.load(profile, settings, "data").data

    def read(self, data: LabelledData) -> BoxManifest:
        return data.boxes_for(self._description.classes, self._description.class_map, self._reading)

    def of_file(self, file: ModelFile, manifest: BoxManifest) -> BoxScores:
        paths = _paths_in(manifest)
        return self._scores(
            all_readable(track(OnnxDetector(file).detect(paths), "Predicting", len(paths))), manifest
        )

    def of_folder(
        self, folder: DetectorFolder, variant: VariantName, manifest: BoxManifest, device: str
    ) -> BoxScores:
        return self._scores(folder.detector(variant, device).detect(_paths_in(manifest)), manifest)

    def _scores(self, found: Sequence[Found], manifest: BoxManifest) -> BoxScores:
        return score_boxes(found, [sample.boxes for sample in manifest.samples], self._description.classes)


def _paths_in(manifest: BoxManifest) -> list[Path]:
    if not any(sample.objects for sample in manifest.samples):
        raise InputError("The held-out images have no box to score. Give labelled DATA.")
    return [file.path for file in manifest.files(manifest.samples)]
