from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared

Channels = tuple[float, float, float]


def import_model(
    weights: Annotated[
        Path, typer.Argument(metavar="WEIGHTS", help="safetensors, or a weights-only checkpoint.")
    ],
    arch: Annotated[
        str, typer.Option(metavar="NAME", help="Such as resnet50, timm:resnet50 or fasterrcnn_resnet50_fpn.")
    ],
    classes: Annotated[
        Path, typer.Option(metavar="FILE", help="Class names in output order: lines, or JSON.")
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")],
    size: Annotated[
        int | None, typer.Option(help="The side of the square that the network sees; a detector's min_size.")
    ] = None,
    max_size: Annotated[int | None, typer.Option(help="A detector's longer side at most.")] = None,
    resize: Annotated[int | None, typer.Option(help="The side to resize to before the centre crop.")] = None,
    keep_aspect: Annotated[
        bool | None, typer.Option("--keep-aspect/--squeeze", help="Resize the shorter side, or both.")
    ] = None,
    interpolation: Annotated[str | None, typer.Option(help="nearest, bilinear, bicubic or lanczos.")] = None,
    mean: Annotated[Channels | None, typer.Option(metavar="R G B", help="On a scale of 0 to 1.")] = None,
    std: Annotated[Channels | None, typer.Option(metavar="R G B", help="On a scale of 0 to 1.")] = None,
    profile: shared.Profile = None,
    assignments: shared.Assignments = None,
    seed: shared.IdleSeed = 0,
    device: shared.IdleDevice = "auto",
    force: shared.Force = False,
    as_json: shared.AsJson = False,
) -> None:
    """Take in a torchvision or timm classifier, or a torchvision Faster R-CNN, that was trained elsewhere.

    Preprocessing that you do not state is the library's own for that architecture.

    Example: adaptctl import best.pt --arch resnet50 --classes classes.txt --out source-model
    """
    result = adaptctl.import_model(
        weights,
        out,
        arch=arch,
        classes=classes,
        size=size,
        max_size=max_size,
        resize=resize,
        keep_aspect=keep_aspect,
        interpolation=interpolation,
        mean=mean,
        std=std,
        profile=profile,
        settings=shared.overrides(assignments),
        force=force,
    )
    stated = ("size", "max_size", "resize", "keep_aspect", "interpolation", "mean", "std")
    lines = [
        f"Imported a {result.library} model of {len(result.classes)} classes.",
        "Check that this is the preprocessing you evaluate it with; each line has an option:",
        *(f"  {name}: {result.preprocessing[name]}" for name in stated if name in result.preprocessing),
        f"Wrote {result.model}",
    ]
    shared.show(result, as_json, lines)
