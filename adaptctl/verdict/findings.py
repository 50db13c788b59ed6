"""From the checks' findings to one decision."""

from collections.abc import Iterable
from typing import NamedTuple

from adaptctl.artifacts.description import VerdictName

MOST_SEVERE_FIRST: tuple[VerdictName, ...] = ("keep-source", "review", "accept")


class Finding(NamedTuple):
    decision: VerdictName
    reason: str


def objections_from_source(results: Iterable[Finding | None]) -> list[Finding]:
    """Beating a poor deployed model does not show that a candidate beats the source."""
    objections = (one for one in results if one and one.decision != "accept")
    return [one._replace(reason=f"Against the source: {one.reason}") for one in objections]


def settle(results: Iterable[Finding | None], *, against_deployed: bool) -> tuple[VerdictName, list[str]]:
    """The most severe decision, and the reasons on its side."""
    findings = [finding for finding in results if finding]
    decision = min((finding.decision for finding in findings), key=MOST_SEVERE_FIRST.index)
    reasons = [one.reason for one in findings if (one.decision == "accept") == (decision == "accept")]
    return decision, [
        "The candidate was compared with the site's deployed model."
    ] * against_deployed + reasons


def new_source_replaces(why: str) -> Finding:
    return Finding("accept", f"The new source takes the deployed model's place: {why}.")


def new_source_waits(why: str, *, asks: bool) -> Finding:
    text = f"The new source does not take the deployed model's place: {why}."
    if asks:
        return Finding(
            "review", f"{text} In a fleet, `adaptctl deploy FLEET SITE source --no-pin` deploys it."
        )
    return Finding("keep-source", text)


def with_new_source(
    decision: VerdictName, reasons: list[str], source: Finding | None
) -> tuple[VerdictName, list[str]]:
    """An open question about the source needs a person, unless the candidate is accepted over both."""
    if source is None or (decision == "accept" and source.decision != "accept"):
        return decision, reasons
    return "review" if source.decision == "review" else decision, [source.reason, *reasons]
