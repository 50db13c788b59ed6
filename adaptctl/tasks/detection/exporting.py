"""A detector's ONNX file, traced from torch."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx

from adaptctl.artifacts.drift_references import Reference
from adaptctl.data.frames import load_frame
from adaptctl.export.agreement import box_agreement
from adaptctl.export.detector_graph import trace_detector
from adaptctl.export.reduced import int8_graphs
from adaptctl.export.verify_detector import largest_box_difference
from adaptctl.tasks.detection.folder import DetectorFolder
from adaptctl.tasks.exporting import Exporter


class DetectorExporter(Exporter):
    agreement = staticmethod(box_agreement)

    def __init__(self, folder: DetectorFolder, device: str) -> None:
        self._folder, self._device, self._framing = folder, device, folder.description.preprocessing
        self._detector = folder.detector(folder.description.deployed, "cpu")

    def graph(self) -> onnx.ModelProto:
        return trace_detector(self._detector.module, self._framing)

    def verify(self, file: Path, images: Sequence[Path]) -> float:
        return largest_box_difference(self._detector, file, images)

    def reduced(
        self, graph: onnx.ModelProto, precision: str, images: Sequence[Path]
    ) -> Iterator[onnx.ModelProto]:
        if precision == "fp16":
            return iter([trace_detector(self._detector.module, self._framing, half=True)])
        return int8_graphs(graph, (load_frame(path, self._framing).pixels for path in images))

    def reference(self) -> Reference | None:
        return self._folder.reference(self._device)
