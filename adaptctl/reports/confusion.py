"""The confusion matrix as a picture."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from adaptctl.metrics.accuracy import Scores

MOST_NAMED_CLASSES = 70
MOST_NUMBERED_CLASSES = 35


def draw_confusion(scores: Scores, file: Path) -> None:
    counts = np.array(scores.confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    inches = min(16, 4.5 + 0.2 * len(counts))
    figure = Figure(figsize=(inches + 1, inches), layout="constrained")
    axes = figure.subplots()
    cells = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(cells, label="Share of the true class", shrink=0.6)
    axes.set(
        xlabel="Predicted", ylabel="True", title=f"Accuracy {scores.accuracy:.1%}, {scores.images} images"
    )
    if len(counts) <= MOST_NAMED_CLASSES:
        names = [name[:30].encode(errors="replace").decode() for name in scores.per_class]
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8, parse_math=False)
        axes.set_yticks(range(len(names)), names, fontsize=8, parse_math=False)
    if len(counts) <= MOST_NUMBERED_CLASSES:
        for row, column in np.argwhere(counts).tolist():
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(
                column, row, str(counts[row, column]), color=colour, fontsize=7, ha="center", va="center"
            )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a class name in a script that the font lacks
        figure.savefig(file, format="png", dpi=100)
