from pathlib import Path
from typing import Annotated, Any

import typer

import adaptctl
from adaptctl.commands import shared
from adaptctl.commands.lists import split_commas


def train(
    data: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="DATA...", help="Class folders, a CSV, boxes or a data set, one for each domain."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "--output-dir",
            metavar="MODEL",
            help="The model folder to write. [with --dataset: train_output]",
        ),
    ] = None,
    algorithm: Annotated[
        str, typer.Option(help="ERM, IRM, GroupDRO, Mixup, CORAL, MMD, DANN, CDANN, VREx or SWAD.")
    ] = "erm",
    dataset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|DIR", help="In place of DATA: one trial of DomainBed's protocol on this set."
        ),
    ] = None,
    test_envs: Annotated[
        list[str] | None,
        typer.Option(
            "--test-env",
            "--test-envs",
            metavar="DOMAIN",
            help="Held out, by number or name. [default: the last]",
        ),
    ] = None,
    data_dir: shared.DataDir = None,
    trial_seed: Annotated[int, typer.Option(help="Decides each domain's split.")] = 0,
    hparams_seed: Annotated[int, typer.Option(help="0 for the defaults; any other for a random draw.")] = 0,
    hparams: shared.Hparams = None,
    steps: shared.Steps = None,
    batch_size: shared.BatchSize = None,
    checkpoint_freq: shared.CheckpointFreq = None,
    holdout_fraction: shared.HoldoutFraction = None,
    profile: shared.Profile = None,
    assignments: shared.Assignments = None,
    seed: shared.Seed = 0,
    device: shared.Device = "auto",
    force: shared.Force = False,
    as_json: shared.AsJson = False,
) -> None:
    """Train a source model on labelled images.

    \b
    Example: adaptctl train photos --out source-model
    Example: adaptctl train --dataset PACS --algorithm ERM --test_env 2 --batch_size 32
    """
    settings = shared.overrides(
        assignments,
        steps=steps,
        batch_size=batch_size,
        checkpoint_freq=checkpoint_freq,
        holdout_fraction=holdout_fraction,
    )
    options: dict[str, Any] = {
        "algorithm": algorithm,
        "hparams": shared.hparams(hparams),
        "profile": profile,
        "settings": settings,
        "seed": seed,
        "device": device,
        "force": force,
    }
    result: Any
    if dataset and not data:
        result = adaptctl.train_trial(
            dataset,
            out or "train_output",
            test_envs=split_commas(test_envs),
            data_dir=data_dir,
            trial_seed=trial_seed,
            hparams_seed=hparams_seed,
            **options,
        )
    elif dataset or not data:
        raise adaptctl.InputError("Give DATA, or --dataset for a benchmark, but not both.")
    elif out is None:
        raise adaptctl.InputError("Give --out, the model folder to write.")
    elif test_envs or data_dir or trial_seed or hparams_seed or checkpoint_freq or holdout_fraction:
        raise adaptctl.InputError(
            "Test domains, trials and draws belong to --dataset. Give that in place of DATA."
        )
    else:
        result = adaptctl.train(data, out, **options)
    shared.show(result, as_json, trained_lines(result))


def trained_lines(result: Any) -> list[str]:
    facts = vars(result)
    scores = [
        f"{title} {shared.percent(facts[key])}" for key, title in shared.SCORE_TITLES.items() if key in facts
    ]
    lines = [
        f"Trained on {result.images} images of {len(result.classes)} classes.",
        f"On {result.held_out} held-out images: {', '.join(scores)}.",
    ]
    if "test_accuracy" in facts:
        lines.append(
            f"The training domains select step {result.step}. "
            f"It scores {shared.percent(result.test_accuracy)} "
            f"on the unseen {' and '.join(result.test_domains)}."
        )
    return [*lines, f"Wrote {result.model}"]
