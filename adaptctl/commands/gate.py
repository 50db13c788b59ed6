from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared


def gate(
    file: Annotated[Path, typer.Argument(metavar="[FILE]", help="The benchmarks.")] = Path("gate.yaml"),
    record: Annotated[bool, typer.Option("--record", help="Make today's results the baseline.")] = False,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="[default: beside FILE, ending in .baseline.json]")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Just this benchmark. Repeatable.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a Markdown summary.")] = None,
    profile: shared.IdleProfile = None,
    assignments: shared.IdleAssignments = None,
    seed: Annotated[int, typer.Option(help="The first of the seeds.")] = 0,
    device: shared.Device = "auto",
    as_json: shared.AsJson = False,
) -> None:
    """Exit 1 if a benchmark has fallen below its recorded baseline.

    Example: adaptctl gate gate.yaml --junit gate.xml
    """
    shared.note_idle_settings(profile, assignments)
    result = adaptctl.gate(
        file,
        record=record,
        baseline=baseline,
        only=only or (),
        junit=junit,
        markdown=markdown,
        seed=seed,
        device=device,
    )
    from adaptctl.gates.reports import as_lines

    ending = (
        f"Recorded {result.baseline}."
        if result.recorded
        else f"The gate {'passed' if result.passed else 'failed'}."
    )
    shared.show(result, as_json, [*as_lines(result.checks), ending])
    if not result.passed:
        raise typer.Exit(adaptctl.CheckFailed.exit_code)
