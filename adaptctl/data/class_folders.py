"""The reader for `CLASS/image` trees, with or without `train/` and `val/` above them."""

import logging
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from adaptctl.data.files import find_images, hash_images, warn_unreadable
from adaptctl.data.manifest import Manifest, Sample, Split
from adaptctl.errors import InputError, name_some

SPLIT_FOLDERS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "held-out",
    "valid": "held-out",
    "validation": "held-out",
    "test": "test",
    "testing": "test",
}

log = logging.getLogger(__name__)


def read_class_folders(folder: Path, *, nested_classes: bool, only: Collection[str] = ()) -> Manifest:
    trails = [name.split("/") for name in find_images(folder)]
    in_folders = [trail for trail in trails if len(trail) > 1]
    has_splits = all(trail[0].lower() in SPLIT_FOLDERS for trail in in_folders)
    class_depth = 1 if has_splits else 0
    labelled = [
        trail for trail in trails if len(trail) > class_depth + 1 and (not only or trail[class_depth] in only)
    ]
    if not labelled:
        raise InputError(
            f"{folder} holds images but no class folders. Put each image in a folder named after its class, "
            f"as in {folder / 'cat' / trails[0][-1]}, or give a CSV with the columns path and label."
        )
    if loose := ["/".join(trail) for trail in trails if len(trail) <= class_depth + 1]:
        log.warning("Left out %d images in no class folder of %s: %s", len(loose), folder, name_some(loose))
    if not (has_splits or nested_classes):
        _refuse_domain_tree(folder, labelled)

    root = folder.resolve()
    trail_of = {root.joinpath(*trail): trail for trail in labelled}
    readable, unreadable = hash_images(list(trail_of), decode=True)
    warn_unreadable(unreadable)
    if not readable:
        raise InputError(f"No image in {folder} can be read. Check that the copy is complete.")
    samples = []
    for path, digest in readable:
        trail = trail_of[path]
        split = SPLIT_FOLDERS[trail[0].lower()] if has_splits else "train"
        samples.append(
            Sample(domain=0, path="/".join(trail), digest=digest, label=trail[class_depth], split=split)
        )
    causes = {str(path): cause for path, cause in unreadable.items()}
    return Manifest(roots=[str(root)], samples=samples, unreadable=causes)


def _refuse_domain_tree(folder: Path, trails: list[list[str]]) -> None:
    """A model trained on `domain/class/image` as if it were `class/...` would learn the domains."""
    if any(len(trail) == 2 for trail in trails):
        return
    inner: dict[str, set[str]] = defaultdict(set)
    for trail in trails:
        inner[trail[0]].add(trail[1])
    if len(set.intersection(*inner.values())) > 1:
        raise InputError(
            f"{folder} looks like domain/class/image. Give the folders above the classes, such as "
            f"{folder / trails[0][0]}. If {name_some(inner, 3)} are the classes, "
            "add --set nested_classes=true."
        )
