"""From more than 8 bits to 8: thermal frames, 16-bit greys, and 10 to 14 bits of colour in a 16-bit file."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

Stretch = Literal["min-max", "robust"]
# A model that names no way was trained with `min-max`, and its digests were made without the key.
RecordedStretch = Annotated[Stretch, Field(exclude_if=lambda way: way == "min-max")]
Values = NDArray[np.float32]

COLOUR_DEPTHS = (8, 10, 12, 14)
BULK_PERCENTILES = (1, 99)
HIGH_MARKS = (4095, 9999, 16_383, 32_767, 65_535, 99_999)
FENCE = 3
"""How far the range may reach beyond the bulk of the pixels, in widths of that bulk."""
FAULTY_RANGE = 3
"""`min-max` gives way where single pixels make the range this many times as wide."""
LARGEST = 1e35
"""Differences of larger values overflow. Only no-data marks are so large."""


def grey_bytes(frame: NDArray[np.generic], way: Stretch) -> NDArray[np.uint8]:
    """Thermal frames use a narrow band of their range, which Pillow's own conversion clips to white."""
    values = np.asarray(frame, np.float32)
    measured = np.where(np.abs(values) < LARGEST, values, np.nan)
    if np.isnan(measured).all():
        return np.zeros(values.shape, np.uint8)
    low, high = _robust_range(measured) if way == "robust" else _whole_range(measured)
    inside = np.nan_to_num(np.clip(values, low, high), nan=low)
    return ((inside - low) * (255 / max(high - low, 1 / LARGEST))).round().astype(np.uint8)


def colour_bytes(values: NDArray[np.integer]) -> NDArray[np.uint8]:
    """By the fewest bits that hold the picture. Colours keep their proportions, and black stays black."""
    if (values == values[..., :1]).all():  # a thermal frame, written to all three channels
        return grey_bytes(values[..., 0], "robust")[..., None]
    brightest = _range_of_blocks(values.max(axis=2).astype(np.float32))[1]
    depth = next((bits for bits in COLOUR_DEPTHS if brightest < 2**bits), 16)
    return np.minimum(values >> (depth - 8), 255).astype(np.uint8)


def _whole_range(values: Values) -> tuple[float, float]:
    (low, high), (sound_low, sound_high) = _extremes(values), _range_of_blocks(values)
    return (sound_low, sound_high) if high - low > FAULTY_RANGE * (sound_high - sound_low) else (low, high)


def _robust_range(values: Values) -> tuple[float, float]:
    values = _without_no_data(values)
    bulk_low, bulk_high = map(float, np.percentile(values[~np.isnan(values)], BULK_PERCENTILES))
    if reach := FENCE * (bulk_high - bulk_low):
        values = np.where((values >= bulk_low - reach) & (values <= bulk_high + reach), values, np.nan)
    return _range_of_blocks(values)


def _without_no_data(values: Values) -> Values:
    """A mark such as 0, -9999 or 65535 may fill much of a frame. It is one value, far from all others."""
    low, high = _extremes(values)
    between = values[(values > low) & (values < high)]
    if not between.size or not (width := np.ptp(between)):
        return values
    gaps = {low: between.min() - low, high: high - between.max()}
    marks = [end for end, gap in gaps.items() if gap > width and (end <= 0 or end in HIGH_MARKS)]
    return np.where(np.isin(values, marks), np.nan, values) if marks else values


def _range_of_blocks(values: Values) -> tuple[float, float]:
    """What a whole block of 2 x 2 pixels reaches: a small warm object does, and a bad pixel or line not."""
    floors = np.minimum(values[1:], values[:-1])
    ceilings = np.maximum(values[1:], values[:-1])
    high = np.fmax.reduce(np.minimum(floors[:, 1:], floors[:, :-1]), axis=None, initial=-np.inf)
    low = np.fmin.reduce(np.maximum(ceilings[:, 1:], ceilings[:, :-1]), axis=None, initial=np.inf)
    return (float(low), float(high)) if low < high else _extremes(values)


def _extremes(values: Values) -> tuple[float, float]:
    return float(np.nanmin(values)), float(np.nanmax(values))
