"""Progress on stderr: a bar on a terminal, a plain line now and then in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

LOG_EVERY_SECONDS = 10.0

log = logging.getLogger(__name__)


def track[Item](items: Iterable[Item], title: str, total: int, unit: str = "images") -> Iterator[Item]:
    """Yield `items`. Progress shows only where the `adaptctl` logger lets INFO through."""
    started = logged = time.monotonic()
    on_terminal = total > 1 and sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
    with _bar(title, total) if on_terminal else nullcontext() as show:
        for done, item in enumerate(items, start=1):
            yield item
            now = time.monotonic()
            rate = done / max(now - started, 1e-9)
            if show:
                show(done, f"{rate:.1f} {unit}/s")
            elif now - logged >= LOG_EVERY_SECONDS:
                logged = now
                left = timedelta(seconds=round((total - done) / rate))
                log.info("%s: %d/%d %s, %.1f/s, %s left", title, done, total, unit, rate, left)
    log.info("%s: %d %s in %.1f s", title, total, unit, time.monotonic() - started)


@contextmanager
def _bar(title: str, total: int) -> Iterator[Callable[[int, str], None]]:
    from rich import progress  # a twentieth of `predict`'s time on one image
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[rate]}"),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total, rate="")
        yield lambda done, rate: bar.update(task, completed=done, rate=rate)
