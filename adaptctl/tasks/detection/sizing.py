"""What a detector's defaults take from the data: image size, anchors, crop and the length of a run."""

import math
from collections.abc import Sequence

import numpy as np

from adaptctl.data.manifest import BoxSample
from adaptctl.methods.detection.settings import DetectorLoopSettings
from adaptctl.models.settings import DetectorModelSettings

SMALL_BOX_PIXELS = 40
"""Five cells of the finest map, so that a site's objects may be half the size and still be resolved."""
MOST_ENLARGEMENT = 1.5
SIZES = (192, 720)
LONGEST_ASPECT = 4
CROPS = (224, 448)
CROP_MARGIN = 1.4
"""A box that fills a crop is never seen with its surroundings, and a site's may be larger still."""
USUAL_CROP = 320
"""With a larger one, `max_steps` shrinks so that a run takes no longer."""
ENOUGH_BOXES = 10
ANCHORS_A_LEVEL = 2
ANCHOR_REACH = 1.8
"""Anchors go this far beyond the source's boxes, since the site's camera will stand elsewhere."""
SMALLEST_ANCHOR = 8


def sized(settings: DetectorModelSettings, samples: Sequence[BoxSample]) -> DetectorModelSettings:
    """`settings`, with whatever they leave open derived from the boxes of `samples`."""
    boxes = [(box, min(sample.width, sample.height)) for sample in samples for box in sample.objects]
    labels = np.array([box.label for box, _ in boxes])
    sides = np.array([((box.x2 - box.x1) / short, (box.y2 - box.y1) / short) for box, short in boxes])
    extents = np.sqrt(sides.prod(axis=1))

    # The class with the smallest boxes decides, but large boxes must still fit a crop.
    common = [
        extents[labels == name]
        for name, count in zip(*np.unique(labels, return_counts=True), strict=True)
        if count >= ENOUGH_BOXES
    ]
    small = min(np.percentile(one, 20) for one in common or [extents])
    native = np.median([min(sample.width, sample.height) for sample in samples])
    large = CROP_MARGIN * np.percentile(sides.max(axis=1), 97)
    # Enlarging adds no detail, so it is not worth a larger crop.
    most = max(min(native, CROPS[1] / large), min(MOST_ENLARGEMENT * native, CROPS[0] / large))
    size = settings.size or _whole_cells(min(SMALL_BOX_PIXELS / small, most), *SIZES)

    low, high = np.percentile(size * extents, [2, 98])
    low = max(SMALLEST_ANCHOR, low / ANCHOR_REACH)
    anchors = np.geomspace(low, max(high * ANCHOR_REACH, 4 * low), ANCHORS_A_LEVEL * len(settings.strides))
    flat, usual, tall = np.percentile(sides[:, 1] / sides[:, 0], [5, 50, 95]).clip(0.2, 5)
    ratios = min(flat, usual / 1.5), usual, max(tall, usual * 1.5)
    crop = _whole_cells(size * large, *CROPS)
    return settings.replace(
        size=size,
        max_size=settings.max_size or LONGEST_ASPECT * size,
        crop=crop if settings.crop is None else settings.crop,
        anchor_sizes=settings.anchor_sizes or tuple(anchors.round(1).tolist()),
        anchor_ratios=settings.anchor_ratios or tuple(np.round(ratios, 2).tolist()),
    )


def _whole_cells(side: float, least: int, most: int) -> int:
    return min(max(32 * round(side / 32), least), most)


def steps_for(
    loop: DetectorLoopSettings, model: DetectorModelSettings, sizes: Sequence[tuple[int, int]], images: int
) -> int:
    """Enough to see `loop.epochs` times the area of `images` that have, on average, these `sizes`."""
    assert model.size and model.crop is not None
    if loop.steps:
        return loop.steps
    windows = 1.0
    if model.crop:
        aspect = np.mean([min(max(size) / min(size), LONGEST_ASPECT) for size in sizes])
        shown = min(model.size, float(np.median(list(map(min, sizes)))))  # enlarging adds nothing to learn
        windows = max(1.0, float(aspect) * (shown / model.crop) ** 2)
    wanted = math.ceil(loop.epochs * images * windows / (loop.batch_size * loop.accumulate))
    most = round(loop.max_steps * (USUAL_CROP / max(model.crop, USUAL_CROP)) ** 2)
    return max(min(wanted, most), min(loop.min_steps, loop.max_steps))
