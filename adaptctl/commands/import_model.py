from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared

Channels = tuple[float, float, float]


def import_model(
    weights: Annotated[
        str,
        typer.Argument(
            metavar="WEIGHTS", help="An ONNX file, a Hugging Face folder or hub name, or a checkpoint."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")],
    arch: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="For a checkpoint: such as resnet50, timm:resnet50 or fasterrcnn_resnet50_fpn.",
        ),
    ] = None,
    classes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Class names in output order, where the model has none."),
    ] = None,
    source: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DATA", help="Labelled source images to summarise, which adapting gains from. Repeatable."
        ),
    ] = None,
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
    bgr: Annotated[bool | None, typer.Option("--bgr", help="An ONNX file takes blue first.")] = None,
    head_activation: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Between the layers of a checkpoint's head, such as relu."),
    ] = None,
    profile: shared.Profile = None,
    assignments: shared.Assignments = None,
    seed: shared.IdleSeed = 0,
    device: shared.Device = "auto",
    force: shared.Force = False,
    as_json: shared.AsJson = False,
) -> None:
    """Take in a classifier, or a torchvision Faster R-CNN, that was trained elsewhere.

    What you do not state is read from the model, or is its library's own for that architecture.

    \b
    Example: adaptctl import best.onnx --source photos --out source-model
    Example: adaptctl import microsoft/resnet-50 --out source-model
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
        bgr=bgr,
        head_activation=head_activation,
        source=source or (),
        device=device,
        profile=profile,
        settings=shared.overrides(assignments),
        force=force,
    )
    stated = ("size", "max_size", "resize", "keep_aspect", "interpolation", "mean", "std")
    lines = [
        f"Imported a model of {len(result.classes)} classes ({result.library}).",
        "Check that this is the preprocessing you evaluate it with; each line has an option:",
        *(f"  {name}: {result.preprocessing[name]}" for name in stated if name in result.preprocessing),
    ]
    if result.largest_difference is not None:
        lines.append(f"Its probabilities are the original's within {result.largest_difference:.1e}.")
    if result.source_accuracy is not None:
        lines.append(f"It has {result.source_accuracy:.1%} of the source images right.")
    shared.show(result, as_json, [*lines, f"Wrote {result.model}"])
