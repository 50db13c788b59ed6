"""Classes and preprocessing from the JSON files of a Hugging Face folder, by transformers or timm."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from PIL import Image

from adaptctl.data.class_lists import names_in
from adaptctl.data.manifest import class_key
from adaptctl.data.text_files import read_text
from adaptctl.errors import InputError

CONFIG, PROCESSOR = "config.json", "preprocessor_config.json"
# In older files `size` is a bare number. These processors take it for the shorter side.
BY_SHORTER_SIDE = ("bit", "clip", "convnext", "levit", "mobilenet", "mobilevit", "poolformer")
CONVNEXT_SQUEEZES_FROM = 384
IMAGENET_CROP_SHARE = 224 / 256


def classes_in(folder: Path) -> list[str] | None:
    """None where there are no names, or only the LABEL_0, LABEL_1 that transformers makes up."""
    config = _read(folder / CONFIG)
    tree = config.get("label_names") or config.get("id2label")
    names = listed_classes(tree, folder / CONFIG) if tree else []
    return None if all(name == f"LABEL_{index}" for index, name in enumerate(names)) else names


def listed_classes(tree: object, file: Path) -> list[str]:
    """A name that is there twice, as ImageNet's `crane` is, gets its index."""
    names = list(names_in(tree, file).values())
    counts = Counter(map(class_key, names))
    return [f"{name} {index}" if counts[class_key(name)] > 1 else name for index, name in enumerate(names)]


def preprocessing_in(folder: Path) -> dict[str, Any] | None:
    """Those that the files give of the fields of `Preprocessing`.

    `width` is there only if it is not `size`, and `bgr` only if true.
    """
    config, processor = _read(folder / CONFIG), _read(folder / PROCESSOR)
    file = folder / (PROCESSOR if processor else CONFIG)
    timm = processor.get("data_config") if processor else config.get("pretrained_cfg")
    try:
        if timm:
            return _of_timm(timm)
        kind = processor.get("image_processor_type") or processor.get("feature_extractor_type")
        kind = str(kind or config.get("model_type")).lower()
        return _geometry(processor, kind) | _colours(processor, kind) if processor else None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{file} has no usable preprocessing ({error!r}). Mend or remove it.") from error


def _read(file: Path) -> dict[str, Any]:
    try:
        tree = json.loads(read_text(file)) if file.exists() else {}
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from error
    return tree if isinstance(tree, dict) else {}


def _of_timm(config: dict[str, Any]) -> dict[str, Any]:
    _, height, width = config["input_size"]
    resize = int(height / (config.get("crop_pct") or IMAGENET_CROP_SHARE))
    return _sides(height, width, resize, keep_aspect=config.get("crop_mode") != "squash") | {
        "interpolation": config.get("interpolation", "bicubic"),
        "mean": _per_channel(config["mean"]),
        "std": _per_channel(config["std"]),
    }


def _geometry(processor: dict[str, Any], kind: str) -> dict[str, Any]:
    if not (size := processor.get("size")):
        return {}
    height, width = _height_and_width(size)
    keep_aspect = "shortest_edge" in size if isinstance(size, dict) else kind.startswith(BY_SHORTER_SIDE)
    resize = height
    if kind.startswith("convnext"):
        if keep_aspect := height < CONVNEXT_SQUEEZES_FROM:
            resize = int(height / (processor.get("crop_pct") or IMAGENET_CROP_SHARE))
    elif kind.startswith("levit") and keep_aspect:
        resize = int(256 / 224 * height)
    elif processor.get("crop_pct"):
        resize = int(height / processor["crop_pct"])
    crops = processor.get("do_center_crop", not kind.startswith(("beit", "efficientnet", "vit")))
    if crops and processor.get("crop_size"):
        height, width = _height_and_width(processor["crop_size"])
    fields = _sides(height, width, resize, keep_aspect=keep_aspect)
    usual = Image.Resampling.BILINEAR if kind.startswith(("vit", "mobilenet")) else Image.Resampling.BICUBIC
    interpolation = Image.Resampling(processor.get("resample", usual)).name.lower()
    return fields | {"interpolation": interpolation, "crop_rounds_down": True}


def _colours(processor: dict[str, Any], kind: str) -> dict[str, Any]:
    mean, std = _per_channel(0), _per_channel(1)
    if processor.get("do_normalize", "image_mean" in processor) and not kind.startswith("mobilevit"):
        if not (processor.get("image_mean") is not None and processor.get("image_std")):
            return {}
        mean, std = _per_channel(processor["image_mean"]), _per_channel(processor["image_std"])
        if kind.startswith("efficientnet") and processor.get("include_top", True):
            std = tuple(one**2 for one in std)  # it divides twice
    scale = 255 * (processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1)
    scale, offset = round(scale, 9), bool(processor.get("rescale_offset"))
    fields = {"mean": tuple((one + offset) / scale for one in mean), "std": tuple(one / scale for one in std)}
    flips = processor.get("do_flip_channel_order", kind.startswith("mobilevit"))
    return fields | ({"bgr": True} if flips else {})


def _height_and_width(size: Any) -> tuple[int, int]:
    if isinstance(size, dict):
        size = size.get("shortest_edge") or (size["height"], size["width"])
    height, width = (size, size) if isinstance(size, int) else size
    return height, width


def _sides(height: int, width: int, resize: int, *, keep_aspect: bool) -> dict[str, Any]:
    fields = {"size": height, "resize": max(resize, height), "keep_aspect": keep_aspect}
    return fields | ({"width": width} if width != height else {})


def _per_channel(values: Any) -> tuple[float, ...]:
    listed = tuple(map(float, values if isinstance(values, list) else [values]))
    return listed * 3 if len(listed) == 1 else listed
