"""Peak memory and time of `adapt` on 10,000 distinct images: all of PACS, and a few from Office-31."""

import shutil

import harness

import adaptctl
from adaptctl.data.files import find_images
from adaptctl.records import file_digest

IMAGES = 10_000


def main() -> None:
    arguments = harness.start(harness.parser(__doc__))
    site, model, out = (arguments.work / f"memory-{name}" for name in ("images", "source", "site"))
    shutil.rmtree(site, ignore_errors=True)
    site.mkdir()
    folders = (arguments.data.resolve() / name for name in ("PACS", "office31/webcam"))
    distinct = {
        file_digest(folder / name): folder / name for folder in folders for name in find_images(folder)
    }
    for digest, path in list(distinct.items())[:IMAGES]:
        (site / f"{digest}{path.suffix}").symlink_to(path)
    if not model.exists():
        adaptctl.train(arguments.data / "office31/dslr", model)
    for name in ("first run", "again"):
        cost = harness.measure("-m", "adaptctl", "adapt", model, site, "--out", out, "--force")
        harness.row(name, f"{cost.seconds:.0f} s", f"{cost.peak_gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
