"""What another package needs to add an algorithm or a data set. See docs/benchmarks.md."""

from adaptctl.benchmark.datasets import DataSet
from adaptctl.methods.generalization.erm import Erm
from adaptctl.settings.search import CountsSteps, Hyperparameters, LogUniform, OneOf
from adaptctl.training.inputs import Batch

__all__ = ["Batch", "CountsSteps", "DataSet", "Erm", "Hyperparameters", "LogUniform", "OneOf"]
