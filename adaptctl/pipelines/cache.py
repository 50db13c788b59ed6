"""The feature cache's size, and emptying it."""

import shutil

from adaptctl.data.cache import STORE, Cache, Usage, cache_folder


def cache(*, clear: bool = False) -> Usage:
    """The feature cache's size, after emptying it if asked to."""
    if clear:
        (cache_folder() / "cache.sqlite").unlink(missing_ok=True)  # gigabytes that 0.5.0 may have left
        for name in (STORE, "tensorrt"):
            if (cache_folder() / name).exists():
                shutil.rmtree(cache_folder() / name)
    return Cache().usage()
