"""A gate: the YAML file of benchmarks, and the baseline that is recorded beside it."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, NonNegativeFloat, ValidationError, field_validator, model_validator

from adaptctl.errors import InputError
from adaptctl.records import Record, StoredRecord, first_problem
from adaptctl.settings.yaml_files import lower_keys, read_yaml

Metric = Literal["accuracy", "balanced_accuracy", "ap50", "ap", "gain", "parity", "latency"]
Values = dict[Metric, list[float]]


class Benchmark(Record):
    """Paths are relative to the gate file."""

    source: list[str] = Field(default_factory=list)
    """Labelled data, one a domain, to train on."""
    model: str | None = None
    """A model folder to start from instead."""
    site: str | None = None
    test: str | None = None
    """Labelled. By default the site, or without one the held-out split."""
    algorithm: str = "erm"
    method: str | None = None
    with_source: bool = False
    """Give `source` to the adaptation too."""
    guard: bool = True
    profile: str | None = None
    set: dict[str, JsonValue] = Field(default_factory=dict)
    metrics: Annotated[list[Metric], Field(min_length=1)] | None = None
    """By default accuracy or AP50, parity, latency and, with a site, the gain."""
    tolerances: dict[Metric, NonNegativeFloat] = Field(default_factory=dict)
    """In place of the measured ones."""

    @field_validator("source", "metrics", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_a_start(self) -> Self:
        if not self.source and (self.with_source or not self.model):
            raise ValueError("give `source`, the labelled data to train on, or a `model`")
        return self


class Gate(Record):
    benchmarks: Annotated[dict[str, Benchmark], Field(min_length=1)]
    seeds: Annotated[int, Field(ge=1, le=100)] = 3
    """For a first look."""
    baseline_seeds: Annotated[int, Field(ge=3, le=100)] = 10
    """For the baseline, and for a second look at a fall."""


class Recorded(Record):
    fingerprint: str
    values: Values


class Baseline(StoredRecord):
    benchmarks: dict[str, Recorded]


def read_gate(file: Path) -> Gate:
    if not file.is_file():
        raise InputError(f"{file} is not a file. Give a gate's YAML file; docs/gates.md has an example.")
    tree: Any = lower_keys(read_yaml(file, str(file)))
    if not isinstance(tree, dict) or not isinstance(tree.get("benchmarks"), dict):
        raise InputError(f"{file} must have 'benchmarks:', with a name for each and its settings below that.")
    tree["benchmarks"] = {str(name): lower_keys(one, 2) for name, one in tree["benchmarks"].items()}
    try:
        return Gate.model_validate(tree)
    except ValidationError as error:
        raise InputError(f"Bad value in {file}. {first_problem(error)}.") from error
