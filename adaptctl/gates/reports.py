"""A gate's outcome for people and for CI."""

from collections.abc import Sequence
from xml.etree import ElementTree

from adaptctl.gates.checks import Check
from adaptctl.text_tables import markdown_table, markdown_text, plain_table

HEADER = ("benchmark", "metric", "result", "now", "baseline", "tolerance", "runs")
JUNIT_START = b'<testsuites name="adaptctl gate"'
MARKDOWN_START = b"### adaptctl gate"


def _rows(checks: Sequence[Check]) -> list[tuple[object, ...]]:
    def shown(metric: str, value: float | None) -> str:
        return "-" if value is None else format(value, {"parity": ".1e", "latency": ".3g"}.get(metric, ".1%"))

    return [
        (
            *(one.benchmark, one.metric, "pass" if one.passed else "FAIL"),
            *(shown(one.metric, value) for value in (one.value, one.baseline, one.tolerance)),
            one.runs,
        )
        for one in checks
    ]


def _problems(checks: Sequence[Check]) -> list[str]:
    return [f"{one.benchmark}, {one.metric}: {one.problem}" for one in checks if one.problem]


def as_lines(checks: Sequence[Check]) -> list[str]:
    return [*plain_table(HEADER, _rows(checks), left=3), *_problems(checks)]


def as_markdown(checks: Sequence[Check]) -> str:
    title = f"{MARKDOWN_START.decode()}: {'failed' if _problems(checks) else 'passed'}"
    problems = (f"- {markdown_text(problem)}" for problem in _problems(checks))
    return "\n".join([title, "", *markdown_table(HEADER, _rows(checks)), "", *problems, ""])


def as_junit(checks: Sequence[Check]) -> str:
    def legal(text: str) -> str:  # XML has no way to write a control character
        return "".join(char if char.isprintable() else " " for char in text)

    counts = {"name": "adaptctl gate", "tests": str(len(checks)), "failures": str(len(_problems(checks)))}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts)
    for one in checks:
        case = ElementTree.SubElement(suite, "testcase", classname=legal(one.benchmark), name=one.metric)
        if one.problem:
            ElementTree.SubElement(case, "failure", message=legal(one.problem))
        ElementTree.SubElement(case, "system-out").text = f"{one.value} against {one.baseline}"
    return ElementTree.tostring(root, "unicode") + "\n"
