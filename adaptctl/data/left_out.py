"""Counting the files that a command does not read."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from adaptctl.data.decoding import IMAGE_SUFFIXES
from adaptctl.data.video import is_video
from adaptctl.errors import name_some

NOT_PICTURES = {".txt", ".md", ".json", ".jsonl", ".xml", ".csv", ".tsv", ".yaml", ".yml", ".db", ".ini"}
NOT_PICTURES |= {".cache", ".data", ".names", ".log", ".html", ".xmp"}
NO_SUFFIX = "no ending"

log = logging.getLogger(__name__)


class LeftOut:
    """Its size does not grow with the number of files."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        """By ending, in lower case."""
        self._examples: dict[str, str] = {}

    def add(self, name: str) -> None:
        kind = PurePosixPath(name).suffix.lower() or NO_SUFFIX
        self.counts[kind] += 1
        self._examples[kind] = min(name, self._examples.get(kind, name))

    def report(self, folder: Path, *, videos_need: str = "") -> None:
        videos = [kind for kind in self.counts if videos_need and is_video(kind)]
        images = [kind for kind in self.counts if kind in IMAGE_SUFFIXES]
        others = [kind for kind in self.counts if kind not in videos and kind not in images]
        if videos:
            log.warning("Left out %d videos in %s. %s", self._count(videos), folder, videos_need)
        if images:
            log.warning(
                "Left out %d images in %s that have no label or no split: %s", *self._of(images, folder)
            )
        if others:
            level = logging.INFO if NOT_PICTURES.issuperset(others) else logging.WARNING
            log.log(level, "Left out %d other files in %s: %s", *self._of(others, folder))

    def _count(self, kinds: Sequence[str]) -> int:
        return sum(self.counts[kind] for kind in kinds)

    def _of(self, kinds: Sequence[str], folder: Path) -> tuple[int, Path, str]:
        named = (
            self._examples[kind] + (f" and {more} more like it" if (more := self.counts[kind] - 1) else "")
            for kind in sorted(kinds, key=lambda kind: (kind in NOT_PICTURES, -self.counts[kind], kind))
        )
        return self._count(kinds), folder, name_some(named, 8)
