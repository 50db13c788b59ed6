"""Where a benchmark's inputs are, and what its runs have measured."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

from adaptctl.data.files import hash_images
from adaptctl.data.labelled import LabelledData
from adaptctl.data.site import list_images
from adaptctl.errors import CheckFailed, InputError
from adaptctl.gates.files import Benchmark, Values
from adaptctl.records import digest_of
from adaptctl.settings.profiles import shipped_profiles
from adaptctl.tasks.table import task_of_data


class BenchmarkRuns:
    def __init__(self, benchmark: Benchmark, folder: Path) -> None:
        def placed(path: str | None) -> Path | None:
            return None if path is None else folder / path.replace("\\", "/")

        self.benchmark = benchmark
        self.source = [folder / path.replace("\\", "/") for path in benchmark.source]
        self.model, self.site = placed(benchmark.model), placed(benchmark.site)
        self.test = placed(benchmark.test) or self.site
        self.profile = (
            benchmark.profile if benchmark.profile in shipped_profiles() else placed(benchmark.profile)
        )
        self.values: Values = {}
        self.cause: str | None = None
        """Why a run gave no result."""

    def fingerprint(self) -> str:
        """Of the images and labels. Settings and a given model are what the gate tests, and stay
        out of it.
        """

        def of_labelled(path: Path) -> str:
            data = LabelledData([path])
            return task_of_data(data).fingerprint(data)

        site = []
        if self.site:
            root, names = list_images(self.site)
            site = sorted(
                file.digest for file in hash_images([root / name for name in names], decode=False)[0]
            )
        if not (self.source or self.test):
            raise InputError(
                "A benchmark with only a `model` needs `test`, the labelled images to score it on."
            )
        return digest_of(list(map(of_labelled, self.source)), site, self.test and of_labelled(self.test))

    def run(self, seeds: Iterable[int], measure: Callable[[Self, int, Path], Values]) -> None:
        for seed in seeds:
            if self.cause:
                return
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    found = measure(self, seed, Path(scratch))
            except CheckFailed as error:
                self.cause = str(error)
                return
            for metric, values in found.items():
                self.values.setdefault(metric, []).extend(values)
