"""DomainBed's tables for a folder of runs, adaptctl's or DomainBed's own."""

from dataclasses import dataclass
from pathlib import Path

from adaptctl.artifacts.layout import RECORDS_FILE
from adaptctl.benchmark.rendering import FORMATS, START, SUFFIXES, render
from adaptctl.benchmark.selection import RULES, rule_named
from adaptctl.benchmark.sweep_folder import read_runs
from adaptctl.benchmark.tables import Table, caveats, tabulate
from adaptctl.errors import InputError, unknown_name
from adaptctl.outputs import Output
from adaptctl.records import StrPath


@dataclass(frozen=True)
class Results:
    runs: int
    tables: list[Table]
    warnings: list[str]

    def render(self, format: str = "text") -> str:
        if format not in FORMATS:
            raise unknown_name("format", format, FORMATS)
        return render(self.tables, self.warnings, format)


def results(
    directory: StrPath, *, rule: str | None = None, out: StrPath | None = None, force: bool = False
) -> Results:
    """All three selection rules unless one is given. `out` is a `.txt`, `.csv`, `.md` or `.tex` file."""
    rules = [rule_named(rule)] if rule else list(RULES)
    if out and Path(out).suffix.lower() not in SUFFIXES:
        raise InputError(f"--out {out} must end in {' or '.join(SUFFIXES)}.")
    output = Output(Path(out), force, start=START) if out else None
    runs, notes = read_runs(Path(directory))
    if not runs:
        raise InputError(
            " ".join(
                [f"{directory} has no run with a record in {RECORDS_FILE}.", *notes, "Give a sweep's folder."]
            )
        )
    tables = [table for name in rules for table in tabulate(runs, name)]
    found = Results(len(runs), tables, notes + caveats(runs, tables))
    if output:
        output.write_text(found.render(SUFFIXES[output.path.suffix.lower()]))
    return found
