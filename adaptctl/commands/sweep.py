from pathlib import Path
from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared
from adaptctl.commands.lists import split_commas


def sweep(
    datasets: Annotated[
        list[str],
        typer.Option(
            "--dataset", "--datasets", metavar="NAME|DIR", help="A benchmark, or a domain/class/image tree."
        ),
    ],
    out: Annotated[Path, typer.Option("--out", "--output-dir", metavar="DIR", help="The sweep's folder.")],
    algorithms: Annotated[
        list[str] | None,
        typer.Option(
            "--algorithm",
            "--algorithms",
            metavar="NAME",
            help="Such as ERM,IRM,CORAL+shot. [default: all ten]",
        ),
    ] = None,
    methods: Annotated[
        list[str] | None,
        typer.Option("--method", "--methods", metavar="NAME", help="Adaptation methods, each after ERM."),
    ] = None,
    test_envs: Annotated[
        list[str] | None,
        typer.Option("--test-env", "--test-envs", metavar="DOMAIN", help="[default: each in turn]"),
    ] = None,
    draws: Annotated[
        int, typer.Option("--n-hparams", "--draws", min=1, help="The first is the defaults.")
    ] = 5,
    trials: Annotated[int, typer.Option("--n-trials", "--trials", min=1, help="Each has its own split.")] = 3,
    pairs: Annotated[
        bool,
        typer.Option(
            "--pairs/--single-test-envs", help="Also hold out pairs, as leave-one-domain-out selection needs."
        ),
    ] = False,
    data_dir: shared.DataDir = None,
    hparams: shared.Hparams = None,
    steps: shared.Steps = None,
    batch_size: shared.BatchSize = None,
    checkpoint_freq: shared.CheckpointFreq = None,
    holdout_fraction: shared.HoldoutFraction = None,
    skip_model_save: Annotated[
        bool, typer.Option("--skip-model-save", help="Keep no job's weights.")
    ] = False,
    workers: shared.Workers = None,
    ray: shared.OnRay = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the sweep's size.")] = False,
    profile: shared.Profile = None,
    assignments: shared.Assignments = None,
    seed: shared.IdleSeed = 0,
    device: shared.Device = "auto",
    as_json: shared.AsJson = False,
) -> None:
    """Compare algorithms under DomainBed's protocol. The same command resumes.

    Example: adaptctl sweep --dataset PACS --algorithms ERM CORAL SWAD --out pacs
    """
    settings = shared.overrides(
        assignments,
        steps=steps,
        batch_size=batch_size,
        checkpoint_freq=checkpoint_freq,
        holdout_fraction=holdout_fraction,
    )
    result = adaptctl.sweep(
        datasets,
        out,
        algorithms=split_commas(algorithms),
        methods=split_commas(methods),
        test_envs=split_commas(test_envs),
        draws=draws,
        trials=trials,
        pairs=pairs,
        data_dir=data_dir,
        hparams=shared.hparams(hparams),
        profile=profile,
        settings=settings,
        keep_weights=not skip_model_save,
        workers=workers,
        ray=ray,
        dry_run=dry_run,
        device=device,
    )
    lines = [result.results.render()] if result.results else []
    done = f"{result.done_before + result.ran} of {result.jobs} jobs are done in {result.folder}."
    shared.show(result, as_json, [*lines, done])
    shared.require_none_failed(result.failed, "jobs")
