from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared


def predict(
    model: Annotated[Path, typer.Argument(metavar="FILE.onnx", help="An exported model.")],
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder of images, or one image.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .jsonl or, for boxes, COCO .json file.")],
    max_error_rate: Annotated[
        float | None, typer.Option(min=0, max=1, help="Exit 1 if a larger share of images is unreadable.")
    ] = None,
    min_score: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Leave out boxes below it. [default: 0.05 in the file, 0.5 drawn]"),
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each image with its boxes.")
    ] = None,
    profile: shared.IdleProfile = None,
    assignments: shared.IdleAssignments = None,
    seed: shared.IdleSeed = 0,
    device: shared.Device = "auto",
    force: shared.Force = False,
    as_json: shared.AsJson = False,
) -> None:
    """Classify images, or find objects in them, with an ONNX file.

    Example: adaptctl predict gate.onnx gate-camera --out gate.csv
    """
    shared.note_idle_settings(profile, assignments)
    result = adaptctl.predict(
        model,
        images,
        out,
        max_error_rate=max_error_rate,
        min_score=min_score,
        draw=draw,
        device=device,
        force=force,
    )
    shared.show(
        result,
        as_json,
        [f"Wrote the answers for {result.images} images to {result.file}; {result.errors} are errors."],
    )
