"""The names in a model folder."""

from typing import get_args

from adaptctl.runtime.description import VariantName

DESCRIPTION_FILE = "model.json"
SETTINGS_FILE = "settings.json"
SOURCE_DATA_FILE = "source-data.json"
SITE_DATA_FILE = "site-data.json"
HISTORY_FILE = "metrics.jsonl"


def weights_file(variant: VariantName) -> str:
    return f"{variant}.safetensors"


MODEL_ENTRIES = (
    DESCRIPTION_FILE,
    SETTINGS_FILE,
    SOURCE_DATA_FILE,
    SITE_DATA_FILE,
    HISTORY_FILE,
    *map(weights_file, get_args(VariantName)),
)
