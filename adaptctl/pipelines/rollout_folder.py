"""The names in a rollout's folder. A site's box needs only the ONNX files."""

from pathlib import Path
from typing import NamedTuple

from adaptctl.data.files import visible_folders
from adaptctl.errors import InputError

ROLLOUT_FILE = "rollout.json"
SUMMARY_TABLE, SUMMARY_PAGE = "summary.csv", "summary.html"


class SitePlace(NamedTuple):
    model: Path
    onnx: Path
    previous: Path
    """The file that was deployed before, for rolling back."""
    upcoming: Path


def place_of(rollout: Path, site: str) -> SitePlace:
    folder = rollout / "sites" / site
    return SitePlace(*(folder / name for name in ("model", "model.onnx", "previous.onnx", "next.onnx")))


def site_names(sites: Path) -> list[str]:
    names = visible_folders(sites) if sites.is_dir() else []
    if not names:
        raise InputError(f"{sites} holds no folders. Give a folder with one folder of images for each site.")
    return names
