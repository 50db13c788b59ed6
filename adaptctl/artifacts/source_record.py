"""What a model folder knows of its source images.

A trained model lists them. An adapted one travels to the site, so it holds only hashes, and the list
stays in the user data folder of the machine that adapted it.
"""

import logging
import shutil
from pathlib import Path
from typing import Annotated

from pydantic import Field

from adaptctl.artifacts.layout import HELD_OUT_FILE, SOURCE_DATA_FILE
from adaptctl.data.manifest import BoxManifest, Manifest, read_manifest
from adaptctl.outputs import replacing
from adaptctl.records import StoredRecord, file_digest
from adaptctl.tracking.store import Store

log = logging.getLogger(__name__)


class HeldOut(StoredRecord):
    manifest: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    """The digest of the source's `source-data.json`."""
    images: list[str]


def source_manifest(folder: Path) -> Manifest | BoxManifest | None:
    file = folder / SOURCE_DATA_FILE
    if (folder / HELD_OUT_FILE).is_file():
        file = _kept_at(HeldOut.read(folder / HELD_OUT_FILE).manifest)
    return read_manifest(file) if file.is_file() else None


def held_out_record(folder: Path) -> HeldOut | None:
    """What a model made from this one carries in place of the list."""
    if (folder / HELD_OUT_FILE).is_file():
        return HeldOut.read(folder / HELD_OUT_FILE)
    if not (listed := folder / SOURCE_DATA_FILE).is_file():
        return None
    images = sorted({sample.digest for sample in read_manifest(listed).split("held-out")})
    record = HeldOut(manifest=file_digest(listed), images=images)
    if not (kept := _kept_at(record.manifest)).is_file():
        try:
            kept.parent.mkdir(parents=True, exist_ok=True)
            with replacing(kept) as draft:
                shutil.copyfile(listed, draft)
        except OSError as error:
            log.warning("`validate` will need --held-out-of %s for this model: %s", folder, error)
    return record


def _kept_at(digest: str) -> Path:
    return Store.chosen().home / "sources" / f"{digest}.json"
