"""The options that commands share, and how they print."""

import json
import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from adaptctl.errors import CheckFailed, name_some

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from adaptctl.pipelines.adapt import AdaptResult

Profile = Annotated[
    str | None,
    typer.Option(
        "--profile", metavar="NAME|FILE", help="A shipped one, such as edge or tdd-c2f-resnet50, or YAML."
    ),
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. Repeatable.")
]
Seed = Annotated[int, typer.Option(help="Decides the split, initial weights, batches and augmentation.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an earlier result.")]
NoGuard = Annotated[bool, typer.Option("--no-guard", help="Deploy the method's result whatever the verdict.")]
UploadThumbnails = Annotated[
    bool, typer.Option("--upload-thumbnails", help="Send the report's images to a remote MLflow server too.")
]
SiteName = Annotated[str | None, typer.Option(help="[default: the folder's name]")]
Method = Annotated[
    str | None,
    typer.Option(
        help="For a classifier: auto (the default), shot, shot-im, shot-partial, shot-open, shot-multi, "
        "adabn, tent, aad; with --features, adda; with --source, also dann, mmd, coral, drcn. "
        "For a detector: tdd (the default with --source), mean-teacher."
    ),
]
Source = Annotated[
    list[Path] | None,
    typer.Option(metavar="DATA", help="The labelled source data, where it is at hand. Repeatable."),
]
Features = Annotated[
    Path | None, typer.Option(metavar="PACK", help="The source's features, from `adaptctl features`.")
]
Also = Annotated[
    list[Path] | None,
    typer.Option(metavar="MODEL", help="Another source model, for shot-multi. Repeatable."),
]
Int8 = Annotated[
    bool, typer.Option("--int8", help="For CPUs: faster and smaller, if it agrees with the full model.")
]
Fp16 = Annotated[bool, typer.Option("--fp16", help="The same for GPUs.")]
DataDir = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where benchmark sets are. [default: $ADAPTCTL_DATA, or data]"),
]
Hparams = Annotated[
    str | None, typer.Option(metavar="JSON", help="Fixed hyperparameters, by DomainBed's names.")
]
Steps = Annotated[int | None, typer.Option(help="The same as --set steps.")]
BatchSize = Annotated[int | None, typer.Option(help="The same as --set batch_size.")]
CheckpointFreq = Annotated[int | None, typer.Option(help="Steps between two evaluations of every domain.")]
HoldoutFraction = Annotated[float | None, typer.Option(help="Each domain's `out` split. [default: 0.2]")]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes on this machine.")]
OnRay = Annotated[bool, typer.Option("--ray", help="Run on a Ray cluster: this machine's, or RAY_ADDRESS.")]

# Every command takes every shared option, so that a script can pass one set of them throughout.
IdleProfile = Annotated[str | None, typer.Option("--profile", hidden=True)]
IdleAssignments = Annotated[list[str] | None, typer.Option("--set", hidden=True)]
IdleSeed = Annotated[int, typer.Option("--seed", hidden=True)]
IdleDevice = Annotated[str, typer.Option("--device", hidden=True)]

SCORE_TITLES = {"accuracy": "accuracy", "balanced_accuracy": "balanced", "ap50": "AP50", "ap": "COCO AP"}


def overrides(assignments: list[str] | None, **flags: object) -> dict[str, object]:
    """`flags` are options that stand for a setting."""
    from adaptctl.settings.profiles import parse_overrides

    return {name: value for name, value in flags.items() if value is not None} | parse_overrides(
        assignments or ()
    )


def hparams(text: str | None) -> dict[str, object]:
    from adaptctl.methods.generalization.recipe import parse_hparams

    return parse_hparams(text)


def note_idle_settings(profile: str | None, assignments: list[str] | None) -> None:
    if profile or assignments:
        from adaptctl.tasks import table

        table.note_idle_settings(profile, overrides(assignments))


def show(result: DataclassInstance, as_json: bool, lines: Iterable[str]) -> None:
    typer.echo(json.dumps(asdict(result), default=str) if as_json else printable("\n".join(lines)))


def printable(text: str) -> str:
    """File and class names must not reach a terminal as control sequences, nor fail in its encoding."""
    plain = "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
    return plain.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def verdict_lines(verdict: str, reasons: Iterable[str]) -> list[str]:
    return [f"Verdict: {verdict}", *(f"  - {reason}" for reason in reasons)]


def adapted_lines(result: AdaptResult) -> list[str]:
    return [
        f"Adapted to {result.images} images of {result.site_name} with {result.method}.",
        *verdict_lines(result.verdict, result.reasons),
        f"Report: {result.report}",
        f"Wrote {result.model}, which deploys the {result.deployed} weights.",
    ]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def require_none_failed(failed: Mapping[str, str], what: str) -> None:
    if failed:
        raise CheckFailed(
            f"{len(failed)} {what} failed: {name_some(failed, 3)}. The same command tries them again."
        )


def start_tracking() -> None:
    from adaptctl.tracking import run

    run.start_tracking()
