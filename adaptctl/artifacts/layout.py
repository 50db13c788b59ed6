"""The files of a model folder."""

from pathlib import Path

from adaptctl.artifacts.description import (
    Description,
    VariantName,
    read_description,
)
from adaptctl.errors import InputError
from adaptctl.records import file_digest

DESCRIPTION_FILE = "model.json"
TRUNK_FILE = "trunk.onnx"
SETTINGS_FILE = "settings.json"
SOURCE_DATA_FILE = "source-data.json"
HELD_OUT_FILE = "held-out.json"
SITE_DATA_FILE = "site-data.json"
DRIFT_FILE = "drift.json"
HISTORY_FILE = "metrics.jsonl"
SUMMARY_FILE = "source-summary.safetensors"
REPORT_FILE = "report.html"
SPOT_CHECK_FILE = "spot-check.csv"
LABELS_FILE = "labels.csv"
SENT_FILE = "sent.jsonl"
ROLLED_OUT_FILE = "rolled-out.json"
# DomainBed's names.
RECORDS_FILE = "results.jsonl"
RESULTS_FILE = "results.csv"
DONE_FILE = "done"


def weights_file(variant: VariantName) -> str:
    return f"{variant}.safetensors"


SOURCE_ENTRIES = (
    DESCRIPTION_FILE,
    TRUNK_FILE,
    SETTINGS_FILE,
    SOURCE_DATA_FILE,
    DRIFT_FILE,
    HISTORY_FILE,
    SUMMARY_FILE,
    RECORDS_FILE,
    RESULTS_FILE,
    DONE_FILE,
    weights_file("source"),
)
# Only the commands that carry a person's labels on may replace a folder with these.
ADAPTED_ENTRIES = (
    *SOURCE_ENTRIES,
    HELD_OUT_FILE,
    SITE_DATA_FILE,
    REPORT_FILE,
    SPOT_CHECK_FILE,
    LABELS_FILE,
    SENT_FILE,
    ROLLED_OUT_FILE,
    weights_file("candidate"),
    weights_file("current"),
)
# What goes to MLflow. None of them names a site's file.
LOGGED_ENTRIES = (DESCRIPTION_FILE, SETTINGS_FILE, HISTORY_FILE)


def read_model_description(path: Path) -> Description:
    if not path.is_dir():
        cause = "is a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Give a model folder, as `adaptctl train` writes it.")
    for name in (DESCRIPTION_FILE, SETTINGS_FILE):
        if not (path / name).is_file():
            raise InputError(f"{path} has no {name}. Give a model folder, as `adaptctl train` writes it.")
    return read_description((path / DESCRIPTION_FILE).read_bytes(), path / DESCRIPTION_FILE)


def intact_weights(path: Path, description: Description, variant: VariantName) -> Path:
    return intact(path / weights_file(variant), description.variants[variant].sha256)


def intact(file: Path, digest: str) -> Path:
    if not file.is_file() or file_digest(file) != digest:
        raise InputError(f"{file} is missing or damaged. Copy the model folder again, or make it anew.")
    return file
