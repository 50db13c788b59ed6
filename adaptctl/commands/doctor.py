from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared
from adaptctl.text_tables import plain_table


def doctor(as_json: shared.AsJson = False) -> None:
    """Check the install, the devices, the tracking store and the cache. Exits 1 on a fault.

    Example: adaptctl doctor
    """
    result = adaptctl.doctor()
    rows = []
    for one in result.checks:
        rows += [(one.name, one.status, one.detail), *([("", "", f"Fix: {one.fix}")] if one.fix else [])]
    installed = ", ".join(f"{name} {number}" for name, number in result.versions.items() if number)
    shared.show(result, as_json, [installed, "", *plain_table(("check", "state", ""), rows, left=3)])
    if not result.ok:
        raise typer.Exit(adaptctl.CheckFailed.exit_code)


def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Empty it. Features are computed again as needed.")
    ] = False,
    as_json: shared.AsJson = False,
) -> None:
    """Show the feature cache, or clear it.

    Example: adaptctl cache --clear
    """
    usage = adaptctl.cache(clear=clear)
    size = f"{usage.entries:,} entries, {usage.bytes / 1e6:,.0f} MB of at most {usage.capacity / 1e6:,.0f}"
    shared.show(usage, as_json, [f"{usage.file}: {size}."])
