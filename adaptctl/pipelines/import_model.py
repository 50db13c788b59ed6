"""Take in a model that was trained elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from adaptctl.artifacts.drafts import write_model
from adaptctl.artifacts.layout import DESCRIPTION_FILE, HELD_OUT_FILE, SOURCE_ENTRIES
from adaptctl.artifacts.lineage import lineage_stage
from adaptctl.outputs import Output
from adaptctl.records import StrPath, as_paths, file_digest
from adaptctl.settings.profiles import Overrides
from adaptctl.tasks.importing import ImportRequest
from adaptctl.tasks.table import task_of_architecture
from adaptctl.tracking.run import tracked


@dataclass(frozen=True)
class ImportResult:
    model: Path
    library: str
    classes: list[str]
    preprocessing: dict[str, object]
    run_id: str | None
    largest_difference: float | None
    """From the original's probabilities, for an ONNX file or a Hugging Face model."""
    source_accuracy: float | None
    """On the images of `source`."""


def import_model(
    weights: StrPath,
    out: StrPath,
    *,
    arch: str | None = None,
    classes: StrPath | None = None,
    source: StrPath | Sequence[StrPath] = (),
    size: int | None = None,
    max_size: int | None = None,
    resize: int | None = None,
    keep_aspect: bool | None = None,
    interpolation: str | None = None,
    mean: tuple[float, float, float] | None = None,
    std: tuple[float, float, float] | None = None,
    bgr: bool | None = None,
    head_activation: str | None = None,
    profile: StrPath | None = None,
    settings: Overrides | None = None,
    device: str = "auto",
    force: bool = False,
) -> ImportResult:
    """`weights` is an ONNX file, a Hugging Face folder or hub name, or with `arch` a checkpoint.

    What is not stated is read from the model. Labelled `source` images give it a source summary.
    `profile` and `settings` become the recipe that `adapt` inherits.
    """
    listed, data = Path(classes) if classes else None, as_paths(source)
    output = Output(
        Path(out), force, [Path(weights), *filter(None, [listed]), *data], (*SOURCE_ENTRIES, HELD_OUT_FILE)
    )
    options = {
        "size": size,
        "max_size": max_size,
        "resize": resize,
        "keep_aspect": keep_aspect,
        "interpolation": interpolation,
        "mean": mean,
        "std": std,
        "bgr": bgr,
        "head_activation": head_activation,
    }
    stated = {name: value for name, value in options.items() if value is not None}
    request = ImportRequest(str(weights), arch, listed, stated, data, profile, settings, device)
    imported = task_of_architecture(arch).take_in(request)

    with output.staged() as work, tracked("import", output.path.name) as run:
        digest = {"weights_sha256": file_digest(Path(weights))} if Path(weights).is_file() else {}
        run.settings(imported.settings, **digest)
        run.tags(output=output.path.resolve())
        description = write_model(
            work.result, imported.draft, lineage_stage("import", run), imported.settings
        )
        run.artifacts(work.result / DESCRIPTION_FILE)
    return ImportResult(
        output.path,
        description.architecture.library,
        description.classes,
        description.preprocessing.model_dump(),
        description.run_id,
        imported.difference,
        imported.source_accuracy,
    )
