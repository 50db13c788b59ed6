"""DomainBed's tables for a terminal, a spreadsheet, Markdown and LaTeX. Figures are in percent."""

from collections.abc import Callable, Iterator, Sequence

from adaptctl.benchmark.selection import RULES
from adaptctl.benchmark.tables import AVERAGES, Cell, Table
from adaptctl.runtime.rows import csv_text
from adaptctl.text_tables import latex_table, latex_text, markdown_table, markdown_text, plain_table

CSV_COLUMNS = ("rule", "dataset", "algorithm", "domain", "mean", "standard_error", "trials")
START = rb"rule,dataset,algorithm,|.{0,120}Dataset: [^\n]*, model selection method: "


def _percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}"


def _title(table: Table) -> str:
    subject = AVERAGES if table.dataset == AVERAGES else f"Dataset: {table.dataset}"
    return f"{subject}, model selection method: {RULES[table.rule].title}"


def _grid(table: Table, sign: str) -> tuple[list[str], list[list[str]]]:
    def text(cell: Cell) -> str:
        return f" {sign} ".join(filter(None, map(_percent, (cell.mean, cell.standard_error)))) or "X"

    return ["Algorithm", *table.columns], [[name, *map(text, cells)] for name, cells in table.rows.items()]


def _as_text(tables: Sequence[Table], notes: Sequence[str]) -> Iterator[str]:
    for table in tables:
        yield from (f"-------- {_title(table)}", *plain_table(*_grid(table, "+/-")), "")
    yield from (f"Note: {note}" for note in notes)


def _as_markdown(tables: Sequence[Table], notes: Sequence[str]) -> Iterator[str]:
    for table in tables:
        yield from (f"### {markdown_text(_title(table))}", "", *markdown_table(*_grid(table, "±")), "")
    yield from (f"- {markdown_text(note)}" for note in notes)


def _as_latex(tables: Sequence[Table], notes: Sequence[str]) -> Iterator[str]:
    yield from (r"\documentclass{article}", r"\usepackage{booktabs}", r"\begin{document}")
    for table in tables:
        yield from (rf"\subsection*{{{latex_text(_title(table))}}}", *latex_table(*_grid(table, "±")), "")
    yield from (f"{latex_text(note)}\n" for note in notes)
    yield r"\end{document}"


def _as_csv(tables: Sequence[Table], notes: Sequence[str]) -> Iterator[str]:
    rows = (
        (
            table.rule,
            table.dataset,
            algorithm,
            column,
            _percent(cell.mean),
            _percent(cell.standard_error),
            cell.trials,
        )
        for table in tables
        for algorithm, cells in table.rows.items()
        for column, cell in zip(table.columns, cells, strict=True)
    )
    yield csv_text(CSV_COLUMNS, (dict(zip(CSV_COLUMNS, row, strict=True)) for row in rows))


FORMATS: dict[str, Callable[[Sequence[Table], Sequence[str]], Iterator[str]]] = {
    "text": _as_text,
    "csv": _as_csv,
    "markdown": _as_markdown,
    "latex": _as_latex,
}
SUFFIXES = {".txt": "text", ".csv": "csv", ".md": "markdown", ".tex": "latex"}


def render(tables: Sequence[Table], notes: Sequence[str], form: str) -> str:
    return "\n".join(FORMATS[form](tables, notes)).rstrip() + "\n"
