"""The kinds of value that settings of several packages have."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]
Share = Annotated[float, Field(ge=0, lt=1)]
Side = Annotated[int, Field(ge=8, le=2048)]


def _as_items(value: object) -> object:
    """`--set` gives "a,b"; a profile may give a list, a number or, for pairs, a mapping."""
    if isinstance(value, str):
        return [item.strip() for item in value.strip("[] ").split(",") if item.strip()]
    if isinstance(value, Mapping):
        return [f"{old}:{new}" for old, new in value.items()]
    return [value] if isinstance(value, int | float) else value


Listed = BeforeValidator(_as_items)
