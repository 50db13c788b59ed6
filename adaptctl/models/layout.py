"""The names in a model folder."""

from typing import get_args

from adaptctl.runtime.description import VariantName

DESCRIPTION_FILE = "model.json"
SETTINGS_FILE = "settings.json"
SOURCE_DATA_FILE = "source-data.json"
SITE_DATA_FILE = "site-data.json"
HISTORY_FILE = "metrics.jsonl"
SUMMARY_FILE = "source-summary.safetensors"
REPORT_FILE = "report.html"
SPOT_CHECK_FILE = "spot-check.csv"
SENT_FILE = "sent.jsonl"
ROLLED_OUT_FILE = "rolled-out.json"
# DomainBed's names.
RECORDS_FILE = "results.jsonl"
RESULTS_FILE = "results.csv"
DONE_FILE = "done"


def weights_file(variant: VariantName) -> str:
    return f"{variant}.safetensors"


MODEL_ENTRIES = (
    DESCRIPTION_FILE,
    SETTINGS_FILE,
    SOURCE_DATA_FILE,
    SITE_DATA_FILE,
    HISTORY_FILE,
    SUMMARY_FILE,
    REPORT_FILE,
    SPOT_CHECK_FILE,
    SENT_FILE,
    ROLLED_OUT_FILE,
    RECORDS_FILE,
    RESULTS_FILE,
    DONE_FILE,
    *map(weights_file, get_args(VariantName)),
)
# What goes to MLflow. None of them names a site's file.
LOGGED_ENTRIES = (DESCRIPTION_FILE, SETTINGS_FILE, HISTORY_FILE)
