"""The fleet's summary. It is made from the sites' histories alone, whenever one of them changes."""

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import FileLock

from adaptctl.artifacts.layout import REPORT_FILE
from adaptctl.errors import InputError
from adaptctl.fleet.history import History
from adaptctl.fleet.layout import SUMMARY_PAGE, SUMMARY_TABLE, SitePlace, places_in
from adaptctl.outputs import replacing
from adaptctl.runtime.rows import write_csv

URGENCY = ("review", "failed", "keep-source", "accept")


@dataclass(frozen=True)
class SiteOutcome:
    site: str
    verdict: str
    """Or `failed`."""
    action: str
    """Of the last rollout: `adapted`, `exported` if the file changed otherwise, `unchanged`, `failed`."""
    reasons: list[str]
    deployed: str | None = None
    images: int | None = None
    model_id: str | None = None
    onnx: Path | None = None
    report: Path | None = None
    pinned: bool = False
    """Whether the user chose the model, so that no rollout replaces it."""


@dataclass(frozen=True)
class Summary:
    sites: list[SiteOutcome]
    """Those that need a person come first."""
    gone: list[str]
    """Sites that had no folder of images at the last rollout."""


def write_summary(fleet: Path, failed: Mapping[str, str] | None = None) -> Summary:
    """`failed` has causes that a site's own history may not have been able to take."""
    from adaptctl.reports.page import render_page

    def relative(path: Path | None) -> Path | None:
        return path and path.relative_to(fleet)

    with FileLock(fleet / ".summary.lock"):
        outcomes = [one for place in places_in(fleet) if (one := _outcome(place, _version(place)))]
        by_name = {one.site: one for one in outcomes}
        for name, cause in (failed or {}).items():
            known = by_name.get(name, SiteOutcome(name, "", "", []))
            by_name[name] = replace(known, verdict="failed", action="failed", reasons=[cause])
        outcomes = list(by_name.values())
        gone = [one.site for one in outcomes if one.action == "gone"]
        live = [one for one in outcomes if one.action != "gone"]
        live.sort(key=lambda one: (URGENCY.index(one.verdict), one.site))
        portable = [replace(one, onnx=relative(one.onnx), report=relative(one.report)) for one in live]
        with replacing(fleet / SUMMARY_TABLE) as draft:
            rows = (asdict(one) | {"reasons": " ".join(one.reasons)} for one in portable)
            write_csv(draft, list(SiteOutcome.__annotations__), rows)
        with replacing(fleet / SUMMARY_PAGE) as draft:
            counts = Counter(one.verdict for one in live)
            render_page(draft, "rollout.html", name=fleet.name, sites=portable, counts=counts, gone=gone)
    return Summary(live, gone)


def _version(place: SitePlace) -> tuple[object, ...]:
    def of(file: Path) -> object:
        try:
            facts = file.stat()
        except FileNotFoundError:
            return None
        return facts.st_ino, facts.st_size, facts.st_ctime_ns

    return of(place.history), of(place.next_history), of(place.onnx)


@functools.lru_cache(maxsize=10_000)  # or a rollout would read every history once for each site
def _outcome(place: SitePlace, version: tuple[object, ...]) -> SiteOutcome | None:
    try:
        history = History.at(place)
    except InputError as error:
        return SiteOutcome(place.name, "failed", "failed", [str(error)])
    if history is None:
        return None
    last, deployed = history.last_rollout, history.deployed
    if last.failure or not history.events:
        verdict, reasons = "failed", [last.failure or "Its first rollout did not finish. Run it again."]
    else:
        verdict, reasons = history.events[-1].verdict, history.events[-1].reasons
    return SiteOutcome(
        place.name,
        verdict,
        last.action,
        reasons,
        history.deployed_variant,
        last.images,
        deployed.model_id if deployed else None,
        place.onnx if deployed else None,
        place.model / REPORT_FILE if history.variants else None,
        history.hold == "pinned",
    )
