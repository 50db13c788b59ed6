"""What a classifier's ONNX file carries beside its graph, so that it can be opened as a whole model again."""

import base64
from dataclasses import replace
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from safetensors import SafetensorError
from safetensors.numpy import load, save

from adaptctl.arrays import Floats
from adaptctl.artifacts.description import (
    DRIFT_KEY,
    ID_KEY,
    ONNX_METADATA_KEY,
    PRECISION_KEY,
    ClassifierDescription,
    Scoring,
    read_description,
)
from adaptctl.artifacts.drafts import without_paths
from adaptctl.artifacts.drift_references import Reference
from adaptctl.artifacts.feature_summary import FeatureSummary
from adaptctl.artifacts.lineage import lineage_stage
from adaptctl.artifacts.source_record import HeldOut
from adaptctl.artifacts.source_summary import SourceSummary
from adaptctl.artifacts.weights import TRUNK, Arrays, Weights, identity_neck
from adaptctl.errors import InputError
from adaptctl.export.heads import remove_head
from adaptctl.export.trunks import TRANSPOSED, emptied, graph_only
from adaptctl.methods.settings import Settings
from adaptctl.records import StoredRecord
from adaptctl.tasks.classification.folder import ClassifierFolder, LoadedClassifier, classifier_draft
from adaptctl.tasks.importing import ImportRequest

CARRIED_KEY = "adaptctl.adapting"


class ChangedFile(InputError):
    def __init__(self, file: Path) -> None:
        super().__init__(
            f"{file} has been changed since it was exported, or is damaged. Export it again. A file that "
            "another tool has optimised can be taken in with `adaptctl import`."
        )


class Carried(StoredRecord):
    settings: Settings
    recipe: Settings
    tensors: str
    """Those that the graph does not have, as safetensors in base64."""
    summary: str | None
    """The same of the source summary."""
    held_out: HeldOut | None
    adapted_from: str | None
    """The id of the source model."""
    int8_centre: list[float] | None


def carried_by(
    graph: onnx.ModelProto, folder: ClassifierFolder, reference: Reference | None, rounding: Floats | None
) -> Carried:
    """`rounding` is for a graph in int8 or fp16: how it moves the mean of unit-length features."""
    weights, summary = folder.weights(), folder.summary()
    in_graph = {one.name.removesuffix(TRANSPOSED) for one in graph.graph.initializer}
    in_graph |= {"neck.weight", "neck.bias"}  # or else they are the identity
    tensors = weights.tensors if rounding is None else weights.head_tensors
    rest = {name: values for name, values in tensors.items() if name.removeprefix(TRUNK) not in in_graph}
    if summary and rounding is not None:
        summary = summary.shifted(rounding)
    return Carried(
        settings=without_paths(folder.settings),
        recipe=without_paths(folder.recipe),
        tensors=base64.b64encode(save(rest)).decode(),
        summary=base64.b64encode(summary.to_bytes()).decode() if summary else None,
        held_out=folder.held_out(),
        adapted_from=folder.source_behind(),
        int8_centre=reference.int8_centre if reference and rounding is None else None,
    )


def read_graph(file: Path) -> onnx.ModelProto:
    try:
        return onnx.load_from_string(file.read_bytes())
    except DecodeError as error:
        raise InputError(
            f"{file} is no ONNX file, or is damaged. Give a model folder, or copy or export the file again."
        ) from error


def open_onnx_file(file: Path) -> ClassifierFolder:
    """One that carries nothing is imported, if it says all that `import` would ask."""
    graph = read_graph(file)
    if model := carried_model(graph, file):
        return model
    from adaptctl.tasks.classification.foreign import from_onnx

    try:
        imported = from_onnx(ImportRequest(str(file)))[0]
    except InputError as error:
        raise InputError(f"{error}\nTake the file in with `adaptctl import` first.") from error
    earlier = [one.value for one in graph.metadata_props if one.key == ONNX_METADATA_KEY]
    lineage = [
        *(read_description(earlier[0], file).lineage if earlier else ()),
        lineage_stage("import", None),
    ]
    return replace(imported, description=imported.description.replace(lineage=lineage))


def carried_model(graph: onnx.ModelProto, file: Path) -> LoadedClassifier | None:
    """None for a file that is not adaptctl's, or from before 0.6.0. Any other `graph` is used up."""
    facts = {one.key: one.value for one in graph.metadata_props}
    if ONNX_METADATA_KEY not in facts:
        return None
    described = read_description(facts[ONNX_METADATA_KEY], file)
    if not isinstance(described, ClassifierDescription):
        raise InputError(f"{file} is a detector's file, which cannot be worked on. Give its model folder.")
    if CARRIED_KEY not in facts:
        return None
    carried = Carried.from_json(facts[CARRIED_KEY], file)
    try:
        weights = _weights_in(graph, described, load(base64.b64decode(carried.tensors)), facts[PRECISION_KEY])
        width, is_exact = weights.architecture.feature_width, facts[PRECISION_KEY] == "fp32"
        summary = carried.summary and base64.b64decode(carried.summary)
    except (SafetensorError, KeyError, ValueError) as error:
        raise ChangedFile(file) from error
    drift = FeatureSummary.from_json(facts[DRIFT_KEY], file) if DRIFT_KEY in facts else None
    own = described.variants[described.deployed]
    draft = classifier_draft(
        described.classes[: weights.classes],
        {"source": (weights, Scoring(temperature=own.temperature, unknown_entropy=own.unknown_entropy))},
        SourceSummary.from_bytes(summary, file, weights.classes, width) if summary else None,
        {"source": Reference(summary=drift, int8_centre=carried.int8_centre) if drift else None},
        described.lineage,
    )
    settings, recipe = (
        one if is_exact else one.replace(model=one.model.replace(int8_features=False))
        for one in (carried.settings, carried.recipe)
    )
    model = LoadedClassifier.of(
        file, draft, settings, recipe, carried_held_out=carried.held_out, adapted_from=carried.adapted_from
    )
    if is_exact and model.model_id != facts.get(ID_KEY):
        raise ChangedFile(file)
    return model


def _weights_in(
    graph: onnx.ModelProto, described: ClassifierDescription, rest: Arrays, precision: str
) -> Weights:
    architecture = described.architecture
    head = {} if architecture.neck == "bottleneck" else identity_neck(architecture.feature_width)
    head |= rest | remove_head(graph)
    if precision != "fp32":  # the exact trunk is gone
        return graph_only(graph, head, architecture, described.preprocessing)
    stored, tensors = emptied(graph)
    tensors = {TRUNK + name: values for name, values in tensors.items()} | head
    return Weights(architecture, described.preprocessing, len(head["hypothesis.bias"]), tensors, stored)
