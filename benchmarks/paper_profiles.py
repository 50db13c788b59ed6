"""Each of TDD's published profiles for a few steps, on generated files in each set's layout.

It shows that they run, with one image a step. It reproduces no figure.
"""

import sys
import time
from pathlib import Path

import harness

import adaptctl

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import box_sets

PAIRS = {
    "c2f": (box_sets.cityscapes, box_sets.foggy_cityscapes),
    "s2c": (box_sets.voc, box_sets.cityscapes),
    "k2c": (box_sets.kitti, box_sets.cityscapes),
    "c2b": (box_sets.cityscapes, box_sets.bdd100k),
}


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--pairs", nargs="+", default=list(PAIRS), choices=PAIRS)
    options.add_argument("--backbones", nargs="+", default=["resnet50", "vgg16"])
    options.add_argument("--size", type=int, default=600, help="the paper's is slow on a CPU")
    arguments = harness.start(options)
    for pair in arguments.pairs:
        for backbone in arguments.backbones:
            profile, work, started = (
                f"tdd-{pair}-{backbone}",
                arguments.work / "paper" / pair,
                time.perf_counter(),
            )
            source, site = (
                write(work / name, 3) for write, name in zip(PAIRS[pair], ("source", "site"), strict=True)
            )
            images = adaptctl.prepare(site, work / "images", profile=profile, force=True).dataset
            adaptctl.train(
                source,
                work / "model",
                profile=profile,
                settings={"steps": 1, "batch_size": 1, "size": arguments.size},
                force=True,
            )
            settings = {"steps": 2, "batch_size": 1}
            adaptctl.adapt(
                work / "model",
                images,
                work / "adapted",
                source=source,
                settings=settings,
                guard=False,
                force=True,
            )
            harness.row(profile, f"{time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
