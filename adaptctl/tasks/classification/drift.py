"""A classifier's reference for drift, and what rounding does to its features."""

from collections.abc import Callable

import numpy as np

from adaptctl.arrays import Floats, Indices, unit_length
from adaptctl.artifacts.drift_references import Reference
from adaptctl.artifacts.feature_summary import FEWEST_SUMMARISED, FeatureSummary
from adaptctl.artifacts.source_summary import SourceSummary
from adaptctl.artifacts.weights import Weights
from adaptctl.data.files import ImageFile, at_hand
from adaptctl.data.site import MOST_SUMMARISED
from adaptctl.encoders.engines import Engine, choose_engine
from adaptctl.encoders.features import trunk_features
from adaptctl.encoders.image_sets import FileSet, ImageSet, KnownFeatures
from adaptctl.tasks.classification.folder import ClassifierFolder

PROBES = 32
"""Images that run in each precision, to measure its shift, where a source model is made."""
SITE_PROBES = 12
"""The same at a site. They are those that `export` verifies on, and drift allows for their error."""

ExactFeatures = Callable[[list[ImageFile]], Floats]


def reference_of(
    folder: ClassifierFolder, device: str, exact: ExactFeatures | None = None
) -> Reference | None:
    """Of the deployed weights. None if it was not stored and their images are gone."""
    if stored := folder.stored_reference():
        return stored
    if len(files := folder.own_images()) < FEWEST_SUMMARISED:
        return None
    # As `train` or `adapt` computed them, so that the cache has them.
    weights, settings = folder.weights(), folder.settings
    is_source = folder.description.deployed == "source"
    int8 = settings.model.int8_features and (is_source or settings.adapt.trainable == "head")
    loop = settings.adapt if len(folder.description.variants) > 1 else settings.train
    engine = choose_engine(device, loop.precision, int8=int8).for_trunk(weights)
    found = trunk_features(weights, files, engine)
    if len(found.files) < FEWEST_SUMMARISED:
        return None
    made = FeatureSummary.of(found.values)
    if engine == engine.exact():
        return Reference(summary=made)
    probes = at_hand(found.files[:SITE_PROBES])
    probes = probes if len(probes) == SITE_PROBES else at_hand(found.files)[:SITE_PROBES]
    if len(probes) < SITE_PROBES:
        return None
    rounded = found.values[[found.files.index(probe) for probe in probes]]
    unrounded = exact(probes) if exact else FileSet(probes).features(weights, engine.exact())
    moved = made.moved(unit_length(unrounded) - unit_length(rounded))
    return Reference(summary=moved, int8_centre=made.centre if engine.is_int8 else None)


def describe_source(
    weights: Weights, images: ImageSet, labels: Indices, engine: Engine, *, int8: bool
) -> tuple[SourceSummary, Reference | None]:
    """Each in fp32 and, with `int8`, in that too. `labels` must have every class."""
    features = images.features(weights, engine)
    sample = np.random.default_rng(0).permutation(len(features))[:MOST_SUMMARISED]
    probes = (images.images if isinstance(images, KnownFeatures) else images).part(sample[:PROBES])
    made = unit_length(features[sample[:PROBES]])

    def shift_to(other: Engine) -> Floats:
        return ((made if other == engine else unit_length(probes.features(weights, other))) - made).mean(
            axis=0
        )

    shifts = {"fp32": shift_to(engine.exact())} | ({"int8": shift_to(Engine("cpu", "int8"))} if int8 else {})
    summary = SourceSummary.of(features, labels).in_each_precision(shifts)
    if len(sample) < FEWEST_SUMMARISED:
        return summary, None
    usual = FeatureSummary.of(features[sample])
    centres = {name: (np.array(usual.centre) + shift).tolist() for name, shift in shifts.items()}
    return summary, Reference(summary=usual.replace(centre=centres["fp32"]), int8_centre=centres.get("int8"))
