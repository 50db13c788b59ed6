"""DomainBed's data sets by name, and a user's own `domain/class/image` tree."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from adaptctl.benchmark.generated import Generated, coloured_mnist, rotated_mnist
from adaptctl.errors import InputError
from adaptctl.naming import Catalogue
from adaptctl.records import StrPath


@dataclass(frozen=True)
class DataSet:
    folder: str
    """Under the data directory."""
    domains: Sequence[str] = ()
    """Labels for tables, in the order of the sorted folder names. By default those names."""
    subfolders: Sequence[str] = ()
    """Take only these domains."""
    classes: Sequence[str] = ()
    """Take only these classes."""
    images: int | None = None
    """How many the published copy has. Another count gets a warning."""
    generate: Callable[[Path], Generated] | None = None
    profile: str = "default"
    downloads: Mapping[str, str] = field(default_factory=dict)
    """Each address with its `algorithm:digest`. A zip is unpacked into `folder`."""
    instructions: str = ""
    """How to get it, where there is no stable address."""


_MNIST = {
    f"https://ossci-datasets.s3.amazonaws.com/mnist/{name}-ubyte.gz": f"md5:{digest}"
    for name, digest in {
        "train-images-idx3": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1": "d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3": "9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1": "ec29112dd5afa0611ce80d1b7f02629c",
    }.items()
}
# The digests are those that TensorFlow Datasets publishes.
_DOMAIN_NET = {
    f"http://csr.bu.edu/ftp/visda/2019/multi-source/{name}.zip": f"sha256:{digest}"
    for name, digest in {
        "groundtruth/clipart": "f8f248a3e8bbc9868c523ae24e6601b4c2ad102afc60c0efeb4f3255df22354d",
        "infograph": "891e14f476317e97b6f06d6498c11d0a5b8d0c8b57210765ed9beb072da611fa",
        "groundtruth/painting": "fa47e6d405503ea0286cabd767f176bd30e988b63ddd7b9db16cf030c9770015",
        "quickdraw": "9f37df2a8c3733703dbb35ad9964202a65f675ca30137756457537536b485d84",
        "real": "d7fe010b430c5b510f85d657d38c4a1924822695fabea4fef57bd00dba251d63",
        "sketch": "23a7dbae7016b343e934399beaa8a68728fb5e570ebe2c71df9b75cf91c499fc",
    }.items()
}
_FOUR_DOMAINS = ("clipart", "painting", "real", "sketch")
_CLASSES_126 = """
aircraft_carrier alarm_clock ant anvil asparagus axe banana basket bathtub bear bee bird blackberry blueberry
bottlecap broccoli bus butterfly cactus cake calculator camel camera candle cannon canoe carrot castle cat
ceiling_fan cello cell_phone chair chandelier coffee_cup compass computer cow crab crocodile cruise_ship dog
dolphin dragon drums duck dumbbell elephant eyeglasses feather fence fish flamingo flower foot fork frog
giraffe goatee grapes guitar hammer helicopter helmet horse kangaroo lantern laptop leaf lion lipstick lobster
microphone monkey mosquito mouse mug mushroom onion panda peanut pear peas pencil penguin pig pillow pineapple
potato power_outlet purse rabbit raccoon rhinoceros rifle saxophone screwdriver sea_turtle see_saw sheep shoe
skateboard snake speedboat spider squirrel strawberry streetlight string_bean submarine swan table teapot
teddy-bear television The_Eiffel_Tower The_Great_Wall_of_China tiger toe train truck umbrella vase watermelon
whale zebra
"""


def _from_drive(identifier: str, archive: str, unpacked: str) -> str:
    return (
        f"Download {archive} from https://drive.google.com/uc?id={identifier}, the copy that DomainBed uses. "
        f"Unpack it, and move its folder {unpacked} there."
    )


BUILT_IN = {
    "ColoredMNIST": DataSet(
        "MNIST/raw",
        ("+90%", "+80%", "-90%"),
        generate=coloured_mnist,
        profile="colored-mnist",
        downloads=_MNIST,
    ),
    "RotatedMNIST": DataSet(
        "MNIST/raw",
        ("0", "15", "30", "45", "60", "75"),
        generate=rotated_mnist,
        profile="rotated-mnist",
        downloads=_MNIST,
    ),
    "VLCS": DataSet(
        "VLCS",
        "CLSV",
        images=10_729,
        instructions=_from_drive("1skwblH1_okBwxWxmRsp9_qi15hyPpxg8", "VLCS.tar.gz", "VLCS"),
    ),
    "PACS": DataSet(
        "PACS",
        "ACPS",
        images=9_991,
        instructions=_from_drive("1JFr8f805nMUelQWWmfnJR3y4_SYoN5Pd", "PACS.zip", "kfold"),
    ),
    "OfficeHome": DataSet(
        "office_home",
        "ACPR",
        images=15_588,
        instructions=_from_drive(
            "1uY0pj7oFsjMxRwaD3Sxy0jgel0fsYXLC", "office_home.zip", "OfficeHomeDataset_10072016"
        ),
    ),
    "TerraIncognita": DataSet(
        "terra_incognita",
        ("L100", "L38", "L43", "L46"),
        images=24_788,
        instructions="It is part of https://lila.science/datasets/caltech-camera-traps. "
        "Call download_terra_incognita(DATA_DIR) in DomainBed's domainbed/scripts/download.py, which sorts "
        "it into location_100, location_38, location_43 and location_46.",
    ),
    "DomainNet": DataSet(
        "domain_net",
        ("clip", "info", "paint", "quick", "real", "sketch"),
        images=586_575,
        downloads=_DOMAIN_NET,
    ),
    "DomainNet126": DataSet(
        "domain_net",
        ("clip", "paint", "real", "sketch"),
        subfolders=_FOUR_DOMAINS,
        classes=_CLASSES_126.split(),
        images=145_145,
        downloads={url: digest for url, digest in _DOMAIN_NET.items() if Path(url).stem in _FOUR_DOMAINS},
    ),
}
DATA_SETS = Catalogue("data set or folder", BUILT_IN, "adaptctl.datasets")


@dataclass(frozen=True)
class Located:
    name: str
    kind: DataSet
    folder: Path

    def require_present(self) -> None:
        wanted = [self.folder / name for name in self.kind.subfolders] or [self.folder]
        if missing := next((path for path in wanted if not path.is_dir()), None):
            fix = f"Run `adaptctl download {self.name}`." if self.kind.downloads else self.kind.instructions
            raise InputError(
                f"{self.name} needs the folder {missing}. {fix} If you have it, give --data-dir."
            )


def locate(dataset: StrPath, data_dir: StrPath | None) -> Located:
    """A name that is listed; else a folder, as given or under the data directory."""
    root = Path(data_dir or os.environ.get("ADAPTCTL_DATA") or "data")
    if not DATA_SETS.spelling(str(dataset)):
        for folder in (root / dataset, Path(dataset)) if data_dir else (Path(dataset), root / dataset):
            if folder.is_dir():
                return located_at(folder, folder.resolve().name)
    name, kind = DATA_SETS.find(str(dataset))
    return Located(name, kind, root / kind.folder)


def located_at(folder: Path, name: str) -> Located:
    listed = DATA_SETS.spelling(name) == name
    return Located(name, DATA_SETS.find(name)[1] if listed else DataSet(name), folder)
