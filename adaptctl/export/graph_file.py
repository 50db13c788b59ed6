"""Writing an ONNX file whose metadata is known only after the file has been run."""

from pathlib import Path

import onnx

from adaptctl import __version__


class GraphFile:
    """Protobuf merges messages that follow each other, so the metadata is a tail that can be replaced."""

    def __init__(self, graph: onnx.ModelProto, path: Path, facts: dict[str, str]) -> None:
        self.graph, self.path = graph, path
        graph.producer_name, graph.producer_version = "adaptctl", __version__
        graph.ClearField("metadata_props")
        self._tail_start = path.write_bytes(graph.SerializeToString())
        self.restate(facts)

    def restate(self, facts: dict[str, str]) -> None:
        onnx.helper.set_model_props(self.graph, facts)
        with self.path.open("ab") as stream:
            stream.truncate(self._tail_start)
            stream.write(onnx.ModelProto(metadata_props=self.graph.metadata_props).SerializeToString())
