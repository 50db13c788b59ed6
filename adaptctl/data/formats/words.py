"""What the names of folders and files say: a split, a kind of content, or something of the user's own."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from adaptctl.data.manifest import Split

Said = Split | Literal["spare", "unsplit"]
"""`spare` is held out if nothing else is, and otherwise test. `unsplit` trains, unless more is said."""

TRAINING: tuple[Said, ...] = ("train", "unsplit")
SPLIT_WORDS: dict[str, Said] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "validating", "dev"), "held-out"),
    **dict.fromkeys(("test", "testing", "testdev"), "test"),
    **dict.fromkeys(("eval", "evaluation", "holdout", "heldout"), "spare"),
    "trainval": "unsplit",
}
SPLIT_WORD = re.compile(rf"(?:mini)?({'|'.join(SPLIT_WORDS)})(?:set|list|data|images?)?")
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\dA-Za-z_]+")
IMAGE_WORDS = {"images", "image", "imgs", "img", "jpegimages", "jpeg", "data", "dataset"}
LABEL_WORDS = {"labels", "label", "annotations", "annotation", "annots", "anno", "ann", "anns", "gt"}
FILLERS = {"set", "sets", "list", "split", "files", "obj", "of"} | IMAGE_WORDS | LABEL_WORDS
ROLE_WORDS = FILLERS | {
    *("photos", "pictures", "frames", "jpg", "png", "xml", "xmls", "txt", "json", "boxes", "bboxes"),
    *("imagesets", "main", "meta", "metadata", "splits", "instances", "coco", "yolo", "voc", "classes"),
}
MASK_WORDS = {
    *(
        "mask",
        "masks",
        "segmentation",
        "segmentations",
        "segmentationclass",
        "segmentationobject",
        "panoptic",
    ),
    *("stuffthingmaps", "pixelmaps", "trimaps", "depth", "thumbnails", "thumbs", "runs"),
}
OTHER_TASK_WORDS = {
    *(
        "keypoint",
        "keypoints",
        "kpts",
        "pose",
        "landmarks",
        "caption",
        "captions",
        "panoptic",
        "stuff",
        "seg",
    ),
    *("segmentation", "lane", "drivable", "runs", "predict", "predictions", "layout", "action"),
}


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """`obj_Val2017` has three."""
    joined = re.sub(r"(?i)(hold|held)[ _-]?out", r"\1out", name)
    return tuple(word.casefold() for word in WORD.findall(joined))


@lru_cache(maxsize=4096)
def split_and_rest(name: str) -> tuple[Said | None, tuple[str, ...]]:
    """The split that any word of the name gives, and its other words, less numbers and fillers."""
    said, rest = set(), []
    for word in words(name):
        if match := SPLIT_WORD.fullmatch(word):
            said.add(SPLIT_WORDS[match[1]])
        elif not (word.isdecimal() or word in FILLERS):
            rest.append(word)
    if len(said) > 1:  # train_val is both, and test-dev is for tests
        return "unsplit" if said & {"train", "unsplit"} else "test" if "test" in said else "held-out", tuple(
            rest
        )
    return next(iter(said), None), tuple(rest)


def plain_split(name: str) -> Said | None:
    """Of a name that says nothing else: `val2017` and `test_set`, but not `test_tube`."""
    said, rest = split_and_rest(name)
    return None if rest else said


def splits_among(siblings: Iterable[str]) -> dict[str, Said]:
    """`seg_test` is a split beside `seg_train`, and `test_a` beside `train`."""
    alike: dict[tuple[str, ...], dict[str, Said]] = defaultdict(dict)
    for name in siblings:
        said, rest = split_and_rest(name)
        if said:
            alike[rest][name] = said
    found = alike.pop((), {})
    for rest, group in alike.items():
        is_lettered = bool(found) and all(len(word) == 1 for word in rest)
        if is_lettered or len(set(group.values())) > 1:
            found = found | group
    return found


def holds_images(name: str) -> bool:
    """Whether the name says only that."""
    return bool(own := [word for word in words(name) if not word.isdecimal()]) and IMAGE_WORDS.issuperset(own)


@lru_cache(maxsize=4096)
def own_part(name: str) -> str:
    """Without the words for a kind of content, so that `cam1_images` and `cam1_labels` are the same."""
    return " ".join(word for word in words(name) if word not in ROLE_WORDS)


def words_of(path: str) -> set[str]:
    return {word for part in path.split("/") for word in words(part)}
