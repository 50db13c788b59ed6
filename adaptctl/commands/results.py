import logging
from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared


def results(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A sweep, adaptctl's or DomainBed's, or one run.")
    ],
    rule: Annotated[
        str | None,
        typer.Option(
            "--rule", "--selection", help="training-domain, leave-one-out or oracle. [default: all three]"
        ),
    ] = None,
    form: Annotated[str, typer.Option("--format", help="text, csv, markdown or latex.")] = "text",
    latex: Annotated[bool, typer.Option("--latex", help="The same as --format latex.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a .txt, .csv, .md or .tex file.")
    ] = None,
    profile: shared.IdleProfile = None,
    assignments: shared.IdleAssignments = None,
    seed: shared.IdleSeed = 0,
    device: shared.IdleDevice = "auto",
    force: shared.Force = False,
    as_json: shared.AsJson = False,
) -> None:
    """Print DomainBed's tables: mean and standard error over trials, in percent.

    Example: adaptctl results pacs --format markdown
    """
    shared.note_idle_settings(profile, assignments)
    found = adaptctl.results(directory, rule=rule, out=out, force=force)
    for warning in found.warnings if form == "csv" else ():  # a CSV has no place for them
        logging.getLogger(__name__).warning(warning)
    shared.show(found, as_json, [found.render("latex" if latex else form).rstrip()])
