"""Adapt, judge and export a model for every site of a fleet."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from adaptctl.artifacts.layout import ADAPTED_ENTRIES
from adaptctl.errors import name_some
from adaptctl.fleet.layout import ROLLOUT_FILE, SUMMARY_PAGE, SUMMARY_TABLE, SitePlace, site_names
from adaptctl.fleet.migration import migrate_fleet
from adaptctl.fleet.rollout import compared_with, finish_site, note_failure, note_gone, prepare_site
from adaptctl.fleet.site import locked
from adaptctl.fleet.summary import SiteOutcome, write_summary
from adaptctl.outputs import Output, own_folder
from adaptctl.pipelines.adapt import Destination, adapt_site
from adaptctl.records import StoredRecord, StrPath, as_paths, digest_of, flatten
from adaptctl.settings.profiles import Overrides, shipped_profiles
from adaptctl.settings.search import check_seed
from adaptctl.tasks.adapting import Request
from adaptctl.tasks.exporting import precision_of
from adaptctl.tasks.table import open_model, task_of
from adaptctl.tracking.run import tracked, within
from adaptctl.workers import Failure, connect_to_ray, run_each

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
    gone: list[str]
    """Sites with a history, but no folder of images any more."""


@dataclass(frozen=True)
class RolloutJob:
    """What is the same for every site. Its paths are absolute."""

    model: Path
    sites: Path
    out: Path
    request: Request
    recipe: str
    """A digest of the source's weights, the method, the settings and whatever else they were given."""
    guard: bool
    upload_thumbnails: bool
    precision: str
    force: bool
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
    original, folder, names = open_model(Path(model).resolve()), Path(out), site_names(Path(sites))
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
    # A bad request fails here, not at every site.
    planned = task_of(original.description).plan(original, None, request)
    # Only what differs from the defaults, so that a release with a new setting does not adapt the
    # fleet again.
    defaults = dict(flatten(type(planned.settings)().model_dump()))
    stated = {
        key: value for key, value in flatten(planned.settings.model_dump()) if value != defaults.get(key)
    }
    weights = original.ids(original.description.deployed).weights
    recipe = digest_of(weights, planned.method, stated, planned.other_inputs, seed, guard)
    precision, sites = precision_of(int8, fp16), Path(sites).resolve()
    if ray:
        connect_to_ray()

    with (
        own_folder(folder, ROLLOUT_FILE, [original.path, sites, *request.source, *request.also]),
        tracked("rollout", folder.resolve().name, original.description.run_id) as run,
    ):
        StoredRecord.read(folder / ROLLOUT_FILE)
        run.settings(planned.settings, method=planned.method, seed=seed, guard=guard, sites=len(names))
        run.tags(method=planned.method, output=folder.resolve())
        job = RolloutJob(
            original.path,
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
        failures = migrate_fleet(job.out)
        note_gone(job.out, names)
        waiting = [name for name in names if name not in failures]
        for done, (site, action) in enumerate(
            run_each(_roll_out_site, job, waiting, workers, ray=ray), start=1
        ):
            if isinstance(action, Failure):
                failures[site] = action.cause
                note_failure(SitePlace(job.out, site), action.cause)
            log.info(
                "Site %d of %d, %s: %s.", done, len(waiting), site, "failed" if site in failures else action
            )
        failed = {site: failures[site] for site in names if site in failures}
        summary = write_summary(job.out, failed)
        if summary.gone:
            log.warning(
                "%s has no folder for %s, so the summary leaves that out.", sites, name_some(summary.gone)
            )
        counts = Counter(one.verdict for one in summary.sites)
        run.metrics({f"sites/{name}": count for name, count in counts.items()})
        table, page = folder / SUMMARY_TABLE, folder / SUMMARY_PAGE
        if upload_thumbnails or run.is_local:  # a failure's cause may name a file
            run.artifacts(table, page)
        return RolloutResult(folder, summary.sites, failed, table, page, run.id, summary.gone)


def _roll_out_site(job: RolloutJob, name: str) -> str:
    images, request = job.sites / name, job.request
    with locked(SitePlace(job.out, name)) as site, within(job.run_id):
        site.recover()
        last = site.history.last_rollout
        site.save(last_rollout=last.replace(precision=job.precision))
        original = open_model(job.model)
        due = prepare_site(site, original, images, job.recipe, request.device, force=job.force)
        if due.adapts:
            with compared_with(site, original, due.note) as (deployed, standing):
                request = replace(request, is_pinned=site.history.hold == "pinned")
                output = Output(site.place.model, True, folder_entries=ADAPTED_ENTRIES, keeps_others=True)
                to = Destination(
                    output, job.guard or standing.note.held, name, job.upload_thumbnails, standing
                )
                adapt_site(
                    "adapt", task_of(original.description).plan(original, deployed, request), images, to
                )
        return finish_site(site, due, last, request.device)
