from typing import Annotated

import typer

import adaptctl
from adaptctl.commands import shared


def download(
    dataset: Annotated[str, typer.Argument(metavar="NAME", help="A benchmark data set.")],
    data_dir: shared.DataDir = None,
    as_json: shared.AsJson = False,
) -> None:
    """Fetch a benchmark data set, or say how to get it.

    Example: adaptctl download RotatedMNIST --data-dir data
    """
    result = adaptctl.download(dataset, data_dir=data_dir)
    shared.show(
        result, as_json, [f"{result.dataset} is in {result.folder}; fetched {len(result.fetched)} files."]
    )
