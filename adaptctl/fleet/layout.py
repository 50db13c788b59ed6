"""The names in a rollout's folder. A site's box needs only `rollout.json` and the ONNX files."""

from dataclasses import dataclass
from pathlib import Path

from adaptctl.artifacts.layout import LABELS_FILE
from adaptctl.data.files import visible_folders
from adaptctl.errors import InputError, unknown_name
from adaptctl.records import StoredRecord

ROLLOUT_FILE = "rollout.json"
SUMMARY_TABLE, SUMMARY_PAGE = "summary.csv", "summary.html"
SITES, STORE = "sites", "store"


@dataclass(frozen=True)
class SitePlace:
    fleet: Path
    name: str

    @property
    def folder(self) -> Path:
        return self.fleet / SITES / self.name

    @property
    def model(self) -> Path:
        """The latest adaptation's folder."""
        return self.folder / "model"

    @property
    def onnx(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def previous(self) -> Path:
        return self.folder / "previous.onnx"

    @property
    def labels(self) -> Path:
        return self.folder / LABELS_FILE

    @property
    def history(self) -> Path:
        return self.folder / "history.json"

    @property
    def next_history(self) -> Path:
        """The history that holds from the moment at which `model.onnx` becomes the file that it names."""
        return self.folder / "history.next.json"


def places_in(fleet: Path) -> list[SitePlace]:
    return (
        [SitePlace(fleet, name) for name in visible_folders(fleet / SITES)]
        if (fleet / SITES).is_dir()
        else []
    )


def find_place(fleet: Path, site: str) -> SitePlace:
    if not (fleet / ROLLOUT_FILE).is_file():
        raise InputError(f"{fleet} has no {ROLLOUT_FILE}. Give the folder that `adaptctl rollout` wrote.")
    StoredRecord.read(fleet / ROLLOUT_FILE)
    places = {place.name: place for place in places_in(fleet.resolve())}
    if site not in places:
        raise unknown_name("site", site, places)
    return places[site]


def place_of_model(model: Path) -> SitePlace | None:
    """The site whose latest adaptation this folder is, if it is any's."""
    folder = model.resolve()
    if len(folder.parents) < 3:
        return None
    place = SitePlace(folder.parents[2], folder.parent.name)
    return place if place.model == folder and (place.fleet / ROLLOUT_FILE).is_file() else None


def site_names(sites: Path) -> list[str]:
    names = visible_folders(sites) if sites.is_dir() else []
    if not names:
        raise InputError(f"{sites} holds no folders. Give a folder with one folder of images for each site.")
    return names
