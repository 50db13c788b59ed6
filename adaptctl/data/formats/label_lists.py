"""Lists such as `train.txt` with an image and its class on each line, as Caffe and many papers have them."""

import re
from collections.abc import Sequence

from adaptctl.data.formats.annotations import Annotated, Annotations
from adaptctl.data.formats.imagefolder import with_class_names
from adaptctl.data.formats.split_lists import LIST_SUFFIXES, PATH_AND_MORE, entries_of
from adaptctl.data.formats.tree import Tree, split_of_file, stem_of
from adaptctl.data.formats.words import LABEL_WORDS, plain_split, words

ONE_CLASS = re.compile(r"\d+|[^\W\d][^\t,;]*")


def recognise(tree: Tree) -> list[str]:
    def is_list(name: str) -> bool:
        is_named = split_of_file(name) or LABEL_WORDS & set(words(stem_of(name)))
        lines = [line.strip() for line in tree.glimpse(name).splitlines()[:20] if line.strip()]
        matches = [PATH_AND_MORE.fullmatch(line) for line in lines]
        are_labels = all(
            match and ONE_CLASS.fullmatch(match[2]) and not plain_split(match[2]) for match in matches
        )
        return bool((is_named or name == tree.given) and lines and are_labels)

    return list(filter(is_list, tree.whole_sets(*LIST_SUFFIXES)))


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    images = [
        Annotated(image, name, labels=[label] if label else [], line=line)
        for name in files
        for line, image, label in entries_of(tree, name)
    ]
    return with_class_names(tree, Annotations(images))
