"""What drift is measured against: the images that a set of weights was made on, wherever they go later.

Rounding shifts features by as much as a moved camera does, and differently on each kind of image. So a
reference has a centre for each precision, and each comes from its own images.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.files import ImageFile, hash_images
from adaptctl.data.site import MOST_SUMMARISED, SiteRecord
from adaptctl.models.folder import DetectorFolder, ModelFolder
from adaptctl.models.layout import DRIFT_FILE, SITE_DATA_FILE
from adaptctl.models.weights import Weights
from adaptctl.records import Record, StoredRecord
from adaptctl.runtime.description import VariantName
from adaptctl.runtime.drift import FEWEST_SUMMARISED, FeatureSummary
from adaptctl.training.devices import Compute, choose_compute
from adaptctl.training.features import trunk_features
from adaptctl.training.image_sets import FileSet, ImageSet

if TYPE_CHECKING:
    from adaptctl.models.detector_weights import DetectorWeights

PROBES = 32
"""Images that run in each precision, to measure its shift. Fewer leave a false drift of over 0.01."""


class Reference(Record):
    summary: FeatureSummary
    """For features in fp32."""
    int8_centre: list[float] | None = None
    """For a trunk whose matrix products are in int8."""


class References(StoredRecord):
    variants: dict[VariantName, Reference]


def write_references(folder: Path, **variants: Reference | None) -> None:
    known = {name: reference for name, reference in variants.items() if reference}
    References.model_validate({"variants": known}).write(folder / DRIFT_FILE)


def reference_of(folder: ModelFolder | DetectorFolder, device: str) -> Reference | None:
    """Of the deployed weights. None if it was not stored and their images are gone."""
    if stored := _stored(folder):
        return stored
    files = own_images(folder)
    if len(files) < FEWEST_SUMMARISED:
        return None
    if isinstance(folder, DetectorFolder):
        return of_detector(folder.weights(folder.description.deployed), files, choose_compute(device, "fp32"))
    # As `train` or `adapt` computed them, so that the cache has them.
    weights, settings = folder.weights(folder.description.deployed), folder.settings
    is_source = folder.description.deployed == "source"
    int8 = settings.model.int8_features and (is_source or settings.adapt.trainable == "head")
    loop = settings.adapt if len(folder.description.variants) > 1 else settings.train
    compute = choose_compute(device, loop.precision)
    found = trunk_features(weights, files, compute, int8=int8)
    probes = at_hand(found.files)[:PROBES]
    if len(probes) < PROBES and (int8 or compute.precision != "fp32"):
        return None
    return of_classifier(found.values, precision_shifts(weights, FileSet(probes), compute, int8=int8))


def own_images(folder: ModelFolder | DetectorFolder) -> list[ImageFile]:
    """A sample of those that the deployed weights were made on. They may since have gone, or changed."""
    description, site_data = folder.description, folder.path / SITE_DATA_FILE
    if description.deployed == "current":
        return []
    adaptations = sum(stage.site_name is not None for stage in description.lineage)
    manifest = folder.source_data() if description.deployed == "source" and adaptations <= 1 else None
    if manifest and (source := at_hand(_sample(manifest.files(manifest.split("train"))))):
        return source
    # Of a source that never knew its images, the earliest that are known are those of its first site.
    if not site_data.is_file() or _stored(folder):
        return []
    return SiteRecord.read(site_data).sample_files()


def at_hand(files: Sequence[ImageFile]) -> list[ImageFile]:
    present = set(hash_images([file.path for file in files], decode=False)[0])
    return [file for file in files if file in present]


def precision_shifts(
    weights: Weights, probes: ImageSet, compute: Compute, *, int8: bool
) -> dict[str, Tensor]:
    """What takes the mean of unit-length features, as `compute` gives them, to each other precision."""

    def mean(compute: Compute, int8: bool) -> Tensor:
        return normalize(probes.features(weights, compute, int8=int8), dim=1).mean(dim=0)

    if not int8 and compute.precision == "fp32":
        return {"fp32": torch.zeros(weights.architecture.feature_width)}
    made, shifts = mean(compute, int8), {"fp32": mean(Compute(compute.device, "fp32"), False)}
    if int8:
        shifts["int8"] = mean(Compute(torch.device("cpu"), "fp32"), True)
    return {precision: other - made for precision, other in shifts.items()}


def of_classifier(features: Tensor, shifts: dict[str, Tensor]) -> Reference | None:
    if len(features) < FEWEST_SUMMARISED:
        return None
    made = FeatureSummary.of(features.numpy())
    centres = {name: (np.array(made.centre) + shift.numpy()).tolist() for name, shift in shifts.items()}
    return Reference(summary=made.replace(centre=centres["fp32"]), int8_centre=centres.get("int8"))


def of_detector(weights: "DetectorWeights", files: Sequence[ImageFile], compute: Compute) -> Reference | None:
    from adaptctl.models.detecting import TorchDetector  # torchvision is slow to import

    paths = [file.path for file in at_hand(_sample(files))]
    if len(paths) < FEWEST_SUMMARISED:
        return None
    try:
        return Reference(summary=FeatureSummary.of(TorchDetector(weights, compute.device).features(paths)))
    except UnreadableImage:  # one went away meanwhile
        return None


def _sample(files: Sequence[ImageFile]) -> list[ImageFile]:
    return sorted(files, key=lambda file: file.digest)[:MOST_SUMMARISED]


def _stored(folder: ModelFolder | DetectorFolder) -> Reference | None:
    file = folder.path / DRIFT_FILE
    return References.read(file).variants.get(folder.description.deployed) if file.is_file() else None
