"""Take in a model that was trained elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from adaptctl.data.class_lists import read_class_list
from adaptctl.errors import InputError
from adaptctl.models.detector_weights import DetectorWeights
from adaptctl.models.folder import write_description, write_variant
from adaptctl.models.foreign import convert, read_state
from adaptctl.models.foreign_detector import convert_detector, imported_recipe
from adaptctl.models.layout import DESCRIPTION_FILE, SOURCE_ENTRIES
from adaptctl.models.weights import Weights
from adaptctl.outputs import Output
from adaptctl.pipelines.recording import lineage_stage, record_settings
from adaptctl.records import Record, StrPath, file_digest
from adaptctl.runtime.description import Description, DetectorDescription, ModelDescription
from adaptctl.settings.detection import DetectorSettings
from adaptctl.settings.profiles import Overrides, adaptation_settings
from adaptctl.settings.schema import ModelSettings, Settings
from adaptctl.tracking.run import tracked


@dataclass(frozen=True)
class ImportResult:
    model: Path
    library: str
    classes: list[str]
    preprocessing: dict[str, object]
    run_id: str | None


def import_model(
    weights: StrPath,
    out: StrPath,
    *,
    arch: str,
    classes: StrPath,
    size: int | None = None,
    max_size: int | None = None,
    resize: int | None = None,
    keep_aspect: bool | None = None,
    interpolation: str | None = None,
    mean: tuple[float, float, float] | None = None,
    std: tuple[float, float, float] | None = None,
    profile: StrPath | None = None,
    settings: Overrides | None = None,
    force: bool = False,
) -> ImportResult:
    """Preprocessing that is not stated is the library's own for `arch`.

    `profile` and `settings` become the recipe that `adapt` inherits.
    """
    output = Output(Path(out), force, [Path(weights), Path(classes)], SOURCE_ENTRIES)
    options = {
        "size": size,
        "max_size": max_size,
        "resize": resize,
        "keep_aspect": keep_aspect,
        "interpolation": interpolation,
        "mean": mean,
        "std": std,
    }
    stated = {name: value for name, value in options.items() if value is not None}
    kind: Callable[..., Description]
    preprocessing: Record
    converted: Weights | DetectorWeights
    resolved: Settings | DetectorSettings
    if "fasterrcnn" in arch:
        names, converted = convert_detector(
            read_state(Path(weights)), arch, read_class_list(Path(classes), 1), stated
        )
        kind, preprocessing = DetectorDescription, converted.framing
        resolved = adaptation_settings(imported_recipe(converted, str(weights)), profile, settings)
    else:
        if max_size is not None:
            raise InputError("--max-size is for detectors. Leave it out.")
        names = read_class_list(Path(classes))
        converted = convert(read_state(Path(weights)), arch, len(names), stated)
        kind, preprocessing = ModelDescription, converted.preprocessing
        view = preprocessing.model_dump(include={"size", "resize", "keep_aspect", "interpolation"})
        model_settings = ModelSettings(backbone=arch, weights=str(weights), int8_features=False, **view)
        resolved = adaptation_settings(Settings(model=model_settings), profile, settings)

    with output.staged() as work, tracked("import", output.path.name) as run:
        record_settings(run, resolved, weights_sha256=file_digest(Path(weights)))
        run.tags(output=output.path.resolve())
        description = kind(
            classes=names,
            preprocessing=preprocessing,
            architecture=converted.architecture,
            variants={"source": write_variant(work.result, "source", converted)},
            deployed="source",
            lineage=[lineage_stage("import", run)],
        )
        write_description(work.result, description, resolved)
        run.artifacts(work.result / DESCRIPTION_FILE)
    return ImportResult(
        output.path, converted.architecture.library, names, preprocessing.model_dump(), description.run_id
    )
