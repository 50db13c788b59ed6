"""Where the checkout and the stored samples are."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
SAMPLE = CHECKOUT / "tests/samples/version-1"
