from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared


def export(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A model folder, or a classifier's ONNX file.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    images: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Images to verify and calibrate on. [default: the model's own]"),
    ] = None,
    int8: shared.Int8 = False,
    fp16: shared.Fp16 = False,
    profile: shared.IdleProfile = None,
    assignments: shared.IdleAssignments = None,
    seed: shared.IdleSeed = 0,
    device: shared.Device = "auto",
    force: shared.Force = False,
    as_json: shared.AsJson = False,
) -> None:
    """Write one self-describing ONNX file, verified against the model.

    Example: adaptctl export gate-model --out gate.onnx
    """
    shared.start_tracking()
    shared.note_idle_settings(profile, assignments)
    result = adaptctl.export_onnx(model, out, images=images, int8=int8, fp16=fp16, device=device, force=force)
    lines = [
        f"Agrees with the model within {result.largest_difference:.1e} "
        f"on {result.images} {result.verified_on} images.",
        f"Wrote {result.file} ({result.bytes / 1e6:.1f} MB), with the {result.deployed} weights.",
    ]
    if result.agreement is not None:
        lines.insert(1, f"In {result.precision}, {result.agreement:.1%} of the answers stay the same.")
    shared.show(result, as_json, lines)
