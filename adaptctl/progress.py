"""Progress on stderr: a bar on a terminal, a plain line now and then in a log."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

Item = TypeVar("Item")
LOG_EVERY_SECONDS = 10.0

log = logging.getLogger(__name__)


def track(items: Iterable[Item], title: str, total: int, unit: str = "images") -> Iterator[Item]:
    """Yield `items`. Progress shows only where the `adaptctl` logger lets INFO through."""
    started = logged = time.monotonic()
    on_terminal = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[rate]}"),
        TimeRemainingColumn(),
    )
    console = Console(stderr=True, quiet=not on_terminal)
    with Progress(*columns, console=console, transient=True, disable=not on_terminal) as bar:
        task = bar.add_task(title, total=total, rate="")
        for done, item in enumerate(items, start=1):
            yield item
            now = time.monotonic()
            rate = done / max(now - started, 1e-9)
            if on_terminal:
                bar.update(task, completed=done, rate=f"{rate:.1f} {unit}/s")
            elif now - logged >= LOG_EVERY_SECONDS:
                logged = now
                left = timedelta(seconds=round((total - done) / rate))
                log.info("%s: %d/%d %s, %.1f/s, %s left", title, done, total, unit, rate, left)
    log.info("%s: %d %s in %.1f s", title, total, unit, time.monotonic() - started)
