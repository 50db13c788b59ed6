from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared
from adaptctl.commands.train import trained_lines


def pick(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's folder.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")],
    algorithm: Annotated[str, typer.Option(help="One that was swept.")] = "erm",
    test_env: Annotated[str | None, typer.Option(metavar="DOMAIN", help="[default: the last]")] = None,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="If the sweep has several.")] = None,
    trial_seed: Annotated[int, typer.Option(help="Which trial.")] = 0,
    data_dir: Annotated[Path | None, typer.Option(metavar="DIR", help="If the data has moved.")] = None,
    profile: shared.IdleProfile = None,
    assignments: shared.IdleAssignments = None,
    seed: shared.IdleSeed = 0,
    device: shared.Device = "auto",
    force: shared.Force = False,
    as_json: shared.AsJson = False,
) -> None:
    """Write the model that training-domain validation selects in a sweep.

    Example: adaptctl pick pacs --algorithm SWAD --test-env sketch --out pacs-model
    """
    shared.note_idle_settings(profile, assignments)
    result = adaptctl.pick(
        directory,
        out,
        algorithm=algorithm,
        test_env=test_env,
        dataset=dataset,
        trial_seed=trial_seed,
        data_dir=data_dir,
        device=device,
        force=force,
    )
    shared.show(result, as_json, trained_lines(result))
