"""A run's `results.jsonl`, as DomainBed writes and reads it."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from adaptctl.artifacts.layout import DONE_FILE, RECORDS_FILE, RESULTS_FILE
from adaptctl.errors import InputError
from adaptctl.records import first_problem
from adaptctl.runtime.rows import write_csv

DIVERGED_FILE = "diverged"


class Arguments(BaseModel):
    """The part of a record's `args` that tables need."""

    dataset: str
    algorithm: str
    test_envs: Annotated[list[NonNegativeInt], Field(min_length=1)]
    hparams_seed: int
    trial_seed: int
    steps: int | None = None
    environments: list[str] | None = None
    """The domains' names, which DomainBed does not record."""


@dataclass(frozen=True)
class Evaluation:
    step: int
    inside: list[float]
    """The accuracy on each domain's `in` split."""
    outside: list[float]

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Evaluation:
        count = sum(key.startswith("env") and key.endswith("_out_acc") for key in record)
        inside, outside = (
            [float(record[f"env{i}_{cut}_acc"]) for i in range(count)] for cut in ("in", "out")
        )
        if count < 2 or not all(map(math.isfinite, inside + outside)):
            raise ValueError("it needs a finite accuracy for each of two or more domains")
        return cls(int(record["step"]), inside, outside)


@dataclass(frozen=True)
class RunRecords:
    folder: Path
    arguments: Arguments
    evaluations: list[Evaluation]
    """In the order of their steps."""
    finished: bool


def write_run(folder: Path, records: Sequence[Mapping[str, Any]]) -> None:
    lines = (json.dumps(record, sort_keys=True) + "\n" for record in records)
    (folder / RECORDS_FILE).write_text("".join(lines), encoding="utf-8")
    rows = [{**record["args"], **record, **record["hparams"]} for record in records]
    about = ["dataset", "algorithm", "test_envs", "trial_seed", "hparams_seed", "step", "loss"]
    first = records[0] if records else {"hparams": {}}
    write_csv(
        folder / RESULTS_FILE,
        [*about, *(key for key in first if key.endswith("_acc")), *first["hparams"]],
        rows,
    )
    (folder / DONE_FILE).write_text("done")


def own_records(folder: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, (folder / RECORDS_FILE).read_text(encoding="utf-8").splitlines()))


def read_run(folder: Path) -> RunRecords | None:
    """None if it has no record yet."""
    file, by_step, arguments = folder / RECORDS_FILE, {}, None
    lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    done = (folder / DONE_FILE).exists()
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            evaluation, arguments = Evaluation.of(record), Arguments.model_validate(record["args"])
            if max(arguments.test_envs) >= len(evaluation.inside):
                raise ValueError("it has no accuracy for its test domain")
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            if number == len(lines) and not done:  # the run was killed while it wrote this
                break
            cause = first_problem(error) if isinstance(error, ValidationError) else repr(error)
            raise InputError(
                f"Line {number} of {file} is no DomainBed record ({cause}). Move that run away."
            ) from error
        by_step[evaluation.step] = evaluation  # DomainBed appends a rerun to the same file
    if arguments is None or not by_step:
        return None
    finished = done or max(by_step) + 1 == arguments.steps
    return RunRecords(folder, arguments, [by_step[step] for step in sorted(by_step)], finished)
