"""What `adapt` and `export` cost on Office-31's webcam, as whole commands, in a full and in a slim install.

The yardstick is a process that only runs the finished int8 trunk over the same images.
"""

import os
import statistics
import sys
import timeit
from collections import defaultdict

import harness

import adaptctl

PASS = """
import sys
from adaptctl import OnnxClassifier
from adaptctl.data.files import find_images
from pathlib import Path
site = Path(sys.argv[2])
list(OnnxClassifier(sys.argv[1], "cpu").probabilities(site / name for name in find_images(site)))
"""


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--rounds", type=int, default=3)
    arguments = harness.start(options)
    site, work = arguments.data.resolve() / "office31/webcam", harness.fresh(arguments.work / "at-the-site")
    folder = adaptctl.train(arguments.data / "office31/amazon", work / "source").model
    file = adaptctl.export_onnx(folder, work / "source.onnx").file
    in_int8 = adaptctl.export_onnx(folder, work / "int8.onnx", int8=True).file
    slim = harness.slim_python(arguments.work)
    size = sum(os.lstat(one).st_blocks * 512 for one in slim.parents[1].rglob("*"))
    harness.row("The slim install", f"{size / 1e6:.0f} MB")

    runs = {"full, from the folder": (sys.executable, folder), "slim, from the ONNX file": (slim, file)}
    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(arguments.rounds):
        for name, (python, model) in runs.items():
            adapt = ("-m", "adaptctl", "adapt", model, site, "--out", work / "site", "--force")
            export = ("-m", "adaptctl", "export", work / "site", "--out", work / "site.onnx", "--force")
            steps = {"one int8 pass": ("-c", PASS, in_int8, site), "cold": adapt, "export": export}
            with harness.empty_cache():
                for step, command in (steps | {"warm": (*adapt, "--set", "lr=2e-4")}).items():
                    seconds[name, step].append(harness.measure(*command, python=python).seconds)
    for (name, step), times in seconds.items():
        ratios = [one / other for one, other in zip(times, seconds[name, "one int8 pass"], strict=True)]
        spread = f"{statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"
        harness.row(name, step, spread, " ".join(f"{one:.2f}x" for one in ratios) if step == "cold" else "")

    for name, call in {
        "warm": lambda: adaptctl.adapt(folder, site, work / "site", force=True),
        "export": lambda: adaptctl.export_onnx(work / "site", work / "site.onnx", force=True),
    }.items():
        harness.row(
            "full, from Python",
            name,
            f"{statistics.median(timeit.repeat(call, number=1, repeat=3)):.2f} s",
            "",
        )


if __name__ == "__main__":
    main()
