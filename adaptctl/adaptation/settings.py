"""How a classifier is adapted, whatever the method."""

from typing import Annotated

from pydantic import Field

from adaptctl.settings.loop import LoopSettings


class AdaptSettings(LoopSettings):
    max_images: Annotated[int, Field(ge=2)] = 20_000
    """A larger site is sampled at random."""
