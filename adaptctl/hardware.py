"""The cores and the allocator of this process."""

import atexit
import ctypes
import functools
import gc
import importlib.util
import os
import platform
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import batched, chain
from typing import NamedTuple

from adaptctl.errors import InputError

FEWEST_SHARED_ROWS = 4_000


class Place(NamedTuple):
    rank: int
    size: int


def process_place() -> Place:
    """Among the processes that torchrun has started."""
    if "LOCAL_RANK" not in os.environ:
        return Place(0, 1)
    return Place(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))


@functools.cache
def usable_cores() -> int:
    """Within the affinity mask, a container's quota, and LOKY_MAX_CPU_COUNT."""
    from loky import cpu_count

    return int(cpu_count())


def collect_garbage_seldom() -> None:
    """For a process of adaptctl's own. torch and MLflow make a million lasting objects as they load, and
    Python would search them all for cycles many times over, and once more at the exit.
    """
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    # Triton, which torchvision loads, prints a page about leaks if its objects outlive Python.
    if "triton" not in sys.modules:
        gc.freeze()


def keep_freed_memory() -> None:
    """Stop glibc from handing activations back to the system, and faulting them in again, at every step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_threshold, 2**30)


def threads_for(rows: int) -> AbstractContextManager[object]:
    """For numpy's products. Its threads wait for each other at every step, so beside any other program,
    small ones take many times as long as on one thread.
    """
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas") if rows < FEWEST_SHARED_ROWS else nullcontext()


def map_ahead[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], chunk: int = 1
) -> Iterator[Result]:
    """`map` on one thread a core, which holds only a few results at a time."""
    threads = usable_cores()
    pool = ThreadPoolExecutor(threads)
    try:
        groups = (map(work, group) for group in batched(items, chunk))
        yield from chain.from_iterable(pool.map(list, groups, buffersize=2 * threads))
    finally:
        pool.shutdown(cancel_futures=True)


def has_nvidia_driver() -> bool:
    return shutil.which("nvidia-smi") is not None


def check_device_name(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"Unknown --device '{name}'. Use auto, cpu, cuda, cuda:N or mps.")


def has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None
