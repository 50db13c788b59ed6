"""Tables as text. Whatever a cell holds stays text."""

import re
from collections.abc import Iterable, Sequence

Row = Sequence[object]
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "\n": " "}


def plain_table(header: Row, rows: Iterable[Row], left: int = 1) -> list[str]:
    """`left` columns of names, then figures flush right. Never wrapped."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{{:{'<' if place < left else '>'}{width}}}" for place, width in enumerate(widths)]
    return ["  ".join(formats).format(*row).rstrip() for row in cells]


def markdown_text(text: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(str(text).split()))


def markdown_table(header: Row, rows: Iterable[Row]) -> list[str]:
    head, *body = ("| " + " | ".join(map(markdown_text, row)) + " |" for row in (header, *rows))
    return [head, "|" + "---|" * len(header), *body]


def latex_text(text: object) -> str:
    return "".join(_LATEX.get(char, f"\\{char}" if char in "#$%&_{}" else char) for char in str(text))


def latex_table(header: Row, rows: Iterable[Row]) -> list[str]:
    """It needs the package booktabs."""
    head, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in (header, *rows))
    opening = rf"\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}"
    return [opening, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
