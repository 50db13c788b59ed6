"""Write a model's deployed weights as one verified ONNX file."""

from pathlib import Path

from adaptctl.records import StrPath
from adaptctl.tasks.exporting import ExportResult, export_folder, precision_of
from adaptctl.tasks.table import open_model


def export_onnx(
    model: StrPath,
    out: StrPath,
    *,
    images: StrPath | None = None,
    int8: bool = False,
    fp16: bool = False,
    device: str = "auto",
    force: bool = False,
) -> ExportResult:
    """The file appears only once it agrees with the model: on `images`, or else on the model's own."""
    folder, given = open_model(Path(model)), Path(images) if images else None
    return export_folder(folder, Path(out), precision_of(int8, fp16), device, images=given, force=force)
