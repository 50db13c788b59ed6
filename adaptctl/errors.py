"""Failures that the user can act on. The command line prints them without a traceback."""

import difflib
import importlib.util
from collections.abc import Iterable


class AdaptctlError(Exception):
    exit_code: int


class InputError(AdaptctlError):
    """Bad input or usage. The message names the file or setting, and the fix."""

    exit_code = 2


class CheckFailed(AdaptctlError):
    """The input was usable, but the result did not pass a check."""

    exit_code = 1


def name_some(names: Iterable[object], most: int = 5) -> str:
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = sorted(known)
    nearest = difflib.get_close_matches(name, choices, n=1)
    guess = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return InputError(f"Unknown {kind} '{name}'.{guess} Choose from: {name_some(choices, 40)}.")


def require_extra(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(
            f"This needs the `{extra}` extra, which is not installed. In adaptctl's folder: "
            f"pip install '.[{extra}]'"
        )


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU, torch and onnxruntime have no exception of their own for it."""
    signs = ("out of memory", "can't allocate memory", "bad_alloc", "failed to allocate memory")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)


def needs_full_install(error: ModuleNotFoundError) -> InputError:
    return InputError(
        f"This needs {error.name}, which is not installed. A slim install runs ONNX files, and "
        "adapts a classifier's head with `auto`. For the rest, run `pip install .` in adaptctl's folder."
    )
