"""A detector's model folder, and the draft of one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from adaptctl.artifacts.description import DetectorDescription, VariantName
from adaptctl.artifacts.drafts import Draft, Scored
from adaptctl.artifacts.drift_references import Reference
from adaptctl.artifacts.feature_summary import FEWEST_SUMMARISED, FeatureSummary
from adaptctl.artifacts.folder import Folder
from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.files import ImageFile, at_hand
from adaptctl.data.settings import ClassMap
from adaptctl.data.site import summarised
from adaptctl.methods.detection.settings import DetectorSettings

if TYPE_CHECKING:  # torch is imported only once weights are wanted
    from adaptctl.models.detecting import TorchDetector
    from adaptctl.models.detector_weights import DetectorWeights


class DetectorFolder(Folder[DetectorDescription, DetectorSettings]):
    def weights(self, variant: VariantName | None = None) -> DetectorWeights:
        """By default the deployed ones."""
        from adaptctl.models.detector_weights import DetectorWeights

        described = self.description.deploying(variant or self.description.deployed)
        tensors = self.tensors(described.deployed)
        return DetectorWeights(
            described.architecture, described.preprocessing, len(described.classes), tensors
        )

    def detector(self, variant: VariantName, device: str) -> TorchDetector:
        from adaptctl.models.detecting import TorchDetector
        from adaptctl.models.devices import choose_compute

        return TorchDetector(self.weights(variant), choose_compute(device, "fp32").device)

    def reference(self, device: str) -> Reference | None:
        """For drift, of the deployed weights. None if it was not stored and their images are gone."""
        if (stored := self.stored_reference()) or len(files := self.own_images()) < FEWEST_SUMMARISED:
            return stored
        return reference_on(self.detector(self.description.deployed, device), files)


def reference_on(detector: TorchDetector, files: Sequence[ImageFile]) -> Reference | None:
    paths = [file.path for file in at_hand(summarised(files))]
    if len(paths) < FEWEST_SUMMARISED:
        return None
    try:
        return Reference(summary=FeatureSummary.of(detector.features(paths)))
    except UnreadableImage:  # one went away meanwhile
        return None


def detector_draft(
    classes: list[str], weights: DetectorWeights, class_map: ClassMap, reference: Reference | None
) -> Draft:
    description = DetectorDescription.model_construct(
        classes=classes,
        preprocessing=weights.framing,
        architecture=weights.architecture,
        class_map=class_map,
        variants={},
        deployed="source",
        lineage=[],
    )
    return Draft(description, {"source": Scored(weights.tensors)}, references={"source": reference})
