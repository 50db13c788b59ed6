"""Adapt, judge and export a model for every site of a fleet."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from adaptctl.evaluation.page import render_page
from adaptctl.models.folder import open_any_model
from adaptctl.outputs import own_folder, replacing
from adaptctl.pipelines.adapt import plan_adaptation
from adaptctl.pipelines.export import precision_of
from adaptctl.pipelines.recording import check_seed, record_settings
from adaptctl.pipelines.rollout_folder import ROLLOUT_FILE, SUMMARY_PAGE, SUMMARY_TABLE, place_of, site_names
from adaptctl.pipelines.rollout_site import Campaign, SiteOutcome, roll_out_site
from adaptctl.pipelines.site_run import Request
from adaptctl.records import StoredRecord, StrPath, as_paths, digest_of
from adaptctl.runtime.rows import write_csv
from adaptctl.settings.profiles import Overrides, flatten, shipped_profiles
from adaptctl.tracking.run import tracked
from adaptctl.workers import Failure, connect_to_ray, run_each

URGENCY = ("review", "failed", "keep-source", "accept")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RolloutResult:
    folder: Path
    sites: list[SiteOutcome]
    """Those that need a person come first."""
    failed: dict[str, str]
    summary: Path
    report: Path
    run_id: str | None


def rollout(
    model: StrPath,
    sites: StrPath,
    out: StrPath,
    *,
    method: str | None = None,
    guard: bool = True,
    source: StrPath | Sequence[StrPath] = (),
    features: StrPath | None = None,
    also: Sequence[StrPath] = (),
    int8: bool = False,
    fp16: bool = False,
    upload_thumbnails: bool = False,
    workers: int = 1,
    ray: bool = False,
    profile: StrPath | None = None,
    settings: Overrides | None = None,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
) -> RolloutResult:
    """Each folder in `sites` is a site. A later call adapts only those whose images, model or settings
    changed, or with `force` all, and a candidate must then beat what the site has deployed.
    """
    check_seed(seed)
    parent, folder, names = open_any_model(Path(model).resolve()), Path(out), site_names(Path(sites))
    request = Request(
        method and method.lower(),
        [path.resolve() for path in as_paths(also)],
        [path.resolve() for path in as_paths(source)],
        Path(features).resolve() if features else None,
        profile if profile is None or str(profile) in shipped_profiles() else Path(profile).resolve(),
        settings,
        seed,
        device,
    )
    planned, _ = plan_adaptation(parent, None, request)  # a bad request fails here, not at every site
    # Only what differs from the defaults, so that a release with a new setting does not adapt the
    # fleet again.
    defaults = dict(flatten(type(planned.settings)().model_dump()))
    stated = {
        key: value for key, value in flatten(planned.settings.model_dump()) if value != defaults.get(key)
    }
    recipe = digest_of(parent.model_id, planned.method, stated, planned.other_inputs, seed, guard)
    precision, sites = precision_of(int8, fp16), Path(sites).resolve()
    if ray:
        connect_to_ray()

    with (
        own_folder(folder, ROLLOUT_FILE, [parent.path, sites, *request.source, *request.also]),
        tracked("rollout", folder.resolve().name, parent.description.run_id) as run,
    ):
        StoredRecord.read(folder / ROLLOUT_FILE)
        record_settings(
            run, planned.settings, method=planned.method, seed=seed, guard=guard, sites=len(names)
        )
        run.tags(method=planned.method, output=folder.resolve())
        campaign = Campaign(
            parent.path,
            sites,
            folder.resolve(),
            request,
            recipe,
            guard,
            upload_thumbnails,
            precision,
            force,
            run.id,
        )
        outcomes = []
        for site, outcome in run_each(roll_out_site, campaign, names, workers, ray=ray):
            if isinstance(outcome, Failure):
                kept = place_of(campaign.out, site).onnx
                outcome = SiteOutcome(
                    site, "failed", "failed", [outcome.cause], onnx=kept if kept.exists() else None
                )
            outcomes.append(outcome)
            log.info("Site %d of %d, %s: %s.", len(outcomes), len(names), site, outcome.action)
        outcomes.sort(key=lambda one: (URGENCY.index(one.verdict), one.site))
        _summarise(campaign.out, outcomes)
        run.metrics(
            {f"sites/{name}": count for name, count in Counter(one.verdict for one in outcomes).items()}
        )
        if upload_thumbnails or run.is_local:  # a failure's cause may name a file
            run.artifacts(folder / SUMMARY_TABLE, folder / SUMMARY_PAGE)
        failed = {one.site: one.reasons[0] for one in outcomes if one.verdict == "failed"}
        return RolloutResult(folder, outcomes, failed, folder / SUMMARY_TABLE, folder / SUMMARY_PAGE, run.id)


def _summarise(folder: Path, outcomes: Sequence[SiteOutcome]) -> None:
    def relative(path: Path | None) -> Path | None:
        return path and path.relative_to(folder)

    portable = [replace(one, onnx=relative(one.onnx), report=relative(one.report)) for one in outcomes]
    with replacing(folder / SUMMARY_TABLE) as draft:
        rows = (asdict(one) | {"reasons": " ".join(one.reasons)} for one in portable)
        write_csv(draft, list(SiteOutcome.__annotations__), rows)
    with replacing(folder / SUMMARY_PAGE) as draft:
        counts = Counter(one.verdict for one in outcomes)
        render_page(draft, "rollout.html", name=folder.name, sites=portable, counts=counts)
