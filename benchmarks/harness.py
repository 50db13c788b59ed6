"""What the benchmarks share: options, an isolated cache and store, timing and printing."""

import argparse
import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--data", type=Path, required=True, help="the folder that holds the data sets")
    options.add_argument("--work", type=Path, default=Path("out/benchmarks"), help="for models and the cache")
    return options


def start(options: argparse.ArgumentParser) -> argparse.Namespace:
    """Parse, keep the user's own cache and runs out of it, and name the machine."""
    arguments = options.parse_args()
    arguments.work = arguments.work.resolve()
    arguments.work.mkdir(parents=True, exist_ok=True)
    os.environ["ADAPTCTL_CACHE"] = str(arguments.work / "cache")
    os.environ["ADAPTCTL_HOME"] = str(arguments.work / "runs")
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    print(machine())
    return arguments


def machine() -> str:
    if not importlib.util.find_spec("torch"):
        import adaptctl

        return f"A slim install: {adaptctl.doctor().checks[0].detail}"
    import torch

    cpu = torch.cpu.get_capabilities()
    features = [name for name in ("avx2", "avx512_vnni", "avx512_bf16", "amx_bf16") if cpu.get(name)]
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return (
        f"{cpu['cpu_name']} ({', '.join(features)}), {os.cpu_count()} cores, {gpu}, torch {torch.__version__}"
    )


def run_parts(description: str | None, *parts: Callable[[Path, Path, list[int]], None]) -> None:
    """For a benchmark in parts, each of which takes the data, the work folder and the seeds."""
    by_name, options = {part.__name__: part for part in parts}, parser(description)
    options.add_argument("--parts", nargs="+", default=list(by_name), choices=by_name)
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = start(options)
    for name in arguments.parts:
        by_name[name](arguments.data.resolve(), arguments.work, arguments.seeds)


class Cost(NamedTuple):
    seconds: float
    peak_gigabytes: float
    """Of the process and its tracking child together."""


def measure(*arguments: object, python: Path | str = sys.executable) -> Cost:
    """Run `python ARGUMENTS...` from start to exit."""
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen([python, "-P", *map(str, arguments)], stdout=log, stderr=log)
        peaks: dict[str, int] = {}
        while True:
            try:
                process.wait(timeout=0.05)
                break
            except subprocess.TimeoutExpired:
                peaks |= _peak_kilobytes(process.pid)
        seconds = time.perf_counter() - started
        if process.returncode:
            log.seek(0)
            raise RuntimeError(log.read())
    return Cost(seconds, sum(peaks.values()) * 1024 / 1e9)


def _peak_kilobytes(pid: int) -> dict[str, int]:
    try:
        family = [str(pid), *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        return {
            one: int(Path(f"/proc/{one}/status").read_text().split("VmHWM:")[1].split()[0]) for one in family
        }
    except OSError, IndexError:  # it has just ended, or this is not Linux
        return {}


def command(*arguments: object) -> Cost:
    return measure("-m", "adaptctl", *arguments)


def slim_python(work: Path) -> Path:
    """Of a slim install of this checkout."""
    subprocess.run(
        [Path(__file__).parents[1] / "scripts/install-slim", work / "slim"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return work / "slim/bin/python"


@contextmanager
def empty_cache() -> Iterator[None]:
    kept = os.environ["ADAPTCTL_CACHE"]
    with tempfile.TemporaryDirectory() as os.environ["ADAPTCTL_CACHE"]:
        yield
    os.environ["ADAPTCTL_CACHE"] = kept


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def link_images(images: Sequence[Path], folder: Path) -> Path:
    """Each under its class's name."""
    for number, image in enumerate(images):
        (folder / image.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / image.parent.name / f"{number:06}{image.suffix}").symlink_to(image)
    return folder


def spread(shares: Sequence[float]) -> str:
    """Mean and standard deviation, in percent."""
    deviation = f" ± {100 * statistics.stdev(shares):.1f}" if len(shares) > 1 else ""
    return f"{100 * statistics.mean(shares):.1f}{deviation}"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
