"""The classes and the preprocessing that an ONNX file, or the folder that it came in, states."""

import ast
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from adaptctl.artifacts.description import ONNX_METADATA_KEY
from adaptctl.data.images import Preprocessing
from adaptctl.errors import InputError
from adaptctl.models.importers import hub_configs
from adaptctl.models.importers.onnx_file.graphs import last_words

CLASS_KEYS = ("names", "classes", "class_names", "labels", "id2label", "label_names", "categories")
SIZE_KEYS = ("imgsz", "image_size", "img_size", "input_size")
ULTRALYTICS = {"mean": (0, 0, 0), "std": (1, 1, 1), "interpolation": "bilinear"}
OTHER_TASKS = {
    **dict.fromkeys(("detect", "detection", "obb"), "a detector"),
    **dict.fromkeys(("segment", "segmentation"), "a segmenter"),
    "pose": "a pose model",
}

log = logging.getLogger(__name__)


class Metadata:
    def __init__(self, file: Path, entries: Mapping[str, str]) -> None:
        self._file = file
        self._values = {key.lower(): _parsed(text) for key, text in entries.items()}
        own = self._values.get(ONNX_METADATA_KEY)
        self._own: dict[str, Any] = own if isinstance(own, dict) else {}

    def refuse_other_tasks(self) -> None:
        if kind := OTHER_TASKS.get(str((self._own or self._values).get("task"))):
            raise InputError(f"its metadata says that it is {kind}.")
        with suppress(KeyError, TypeError):
            if self._own["variants"][self._own["deployed"]]["unknown_entropy"] is not None:
                raise InputError(
                    "its `unknown` answer is not a linear layer's. Use its model folder instead."
                )

    def classes(self) -> list[str] | None:
        with self._ignoring_faults("classes"):
            for tree in (self._own.get("classes"), *map(self._values.get, CLASS_KEYS)):
                if isinstance(tree, str):
                    tree = [
                        name.strip() for name in tree.strip().split("\n" if "\n" in tree.strip() else ",")
                    ]
                tree = list(tree) if isinstance(tree, tuple) else tree
                if isinstance(tree, list | dict) and len(tree) > 1:
                    return hub_configs.listed_classes(tree, self._file)
            return hub_configs.classes_in(self._hub_folder())
        return None

    def preprocessing(self) -> dict[str, Any]:
        """Fields of `Preprocessing`, and perhaps `bgr`."""
        fields: dict[str, Any] = {}
        with self._ignoring_faults("preprocessing"):
            if self._own:
                return dict(Preprocessing.model_validate(self._own["preprocessing"]))
            fields |= self._in_common_keys()
            return (hub_configs.preprocessing_in(self._hub_folder()) or {}) | fields
        return fields

    @contextmanager
    def _ignoring_faults(self, what: str) -> Iterator[None]:
        """Such a key, or a config.json nearby, may mean something else. Options can stand in for them."""
        try:
            yield
        except (InputError, LookupError, TypeError, ValueError) as error:
            log.warning("Could not read the %s of %s: %s", what, self._file, last_words(error))

    def _hub_folder(self) -> Path:
        """Hub repositories keep their ONNX files in a folder below the JSON files."""
        here = self._file.absolute().parent
        is_here = any((here / name).exists() for name in (hub_configs.CONFIG, hub_configs.PROCESSOR))
        return here if is_here else here.parent

    def _first(self, *keys: str) -> Any:
        return next((self._values[key] for key in keys if key in self._values), None)

    def _in_common_keys(self) -> dict[str, Any]:
        is_ultralytics = self._values.get("task") == "classify" and "imgsz" in self._values
        fields: dict[str, Any] = dict(ULTRALYTICS) if is_ultralytics else {}
        if isinstance(size := self._first(*SIZE_KEYS), int | list | tuple):
            sides = [size] if isinstance(size, int) else [int(side) for side in size if side > 3]
            fields |= {"size": sides[0], "width": sides[-1], "resize": sides[0]}
            if is_ultralytics:
                fields["keep_aspect"] = sides[0] == sides[-1]
        mean, std = self._first("mean", "image_mean"), self._first("std", "image_std")
        if mean is not None and std is not None:
            both = np.array([np.broadcast_to(np.ravel(one), 3) for one in (mean, std)], float)
            both /= 255 if both.max() > 2 else 1  # some write them for 0..255
            fields |= {"mean": tuple(both[0].tolist()), "std": tuple(both[1].tolist())}
        if (interpolation := self._first("interpolation")) in ("nearest", "bilinear", "bicubic", "lanczos"):
            fields["interpolation"] = interpolation
        if str(self._first("image.bitmappixelformat", "channel_order")).lower().startswith("bgr"):
            fields["bgr"] = True
        return fields


def _parsed(text: str) -> Any:
    """As JSON, as a Python literal, or as it is."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return parse(text)
    return text
