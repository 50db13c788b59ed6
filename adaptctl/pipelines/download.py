"""Fetch a benchmark data set that has a stable public address."""

import hashlib
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

import gdown

from adaptctl.benchmark.datasets import locate
from adaptctl.errors import CheckFailed, InputError
from adaptctl.records import StrPath

TIMEOUT_SECONDS = 60
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DownloadResult:
    dataset: str
    folder: Path
    fetched: list[str]


def download(dataset: str, *, data_dir: StrPath | None = None) -> DownloadResult:
    """Fetch what is missing. An interrupted file resumes, and none is used before its digest is checked."""
    located = locate(dataset, data_dir)
    if not located.kind.downloads:
        raise InputError(
            f"{located.name} has no stable address. It belongs in {located.folder}. "
            f"{located.kind.instructions}"
        )
    staging, fetched = located.folder / ".downloads", []
    for url, digest in located.kind.downloads.items():
        file = staging / url.rpartition("/")[2]
        is_archive = file.suffix == ".zip"
        target = located.folder / (file.stem if is_archive else file.name)
        if target.exists():
            continue
        staging.mkdir(parents=True, exist_ok=True)
        _fetch(url, file, digest)
        if is_archive:
            shutil.unpack_archive(file, staging)  # into a folder of the archive's name
        (staging / target.name).rename(target)
        file.unlink(missing_ok=True)
        fetched.append(target.name)
    shutil.rmtree(staging, ignore_errors=True)
    return DownloadResult(located.name, located.folder, fetched)


def _fetch(url: str, file: Path, digest: str) -> None:
    log.info("Downloading %s", url)
    try:
        gdown.download(
            url,
            str(file),
            not log.isEnabledFor(logging.INFO),
            use_cookies=False,
            resume=True,
            timeout=TIMEOUT_SECONDS,
        )
    except (OSError, gdown.DownloadError) as error:
        raise InputError(f"{url} did not arrive: {str(error)[:200]}\nThe same command resumes it.") from error
    algorithm, _, expected = digest.partition(":")
    with file.open("rb") as stream:
        found = hashlib.file_digest(stream, algorithm).hexdigest()
    if found != expected:
        file.unlink()
        raise CheckFailed(f"{url} has the {algorithm} {found}, not {expected}, and was discarded. Try again.")
