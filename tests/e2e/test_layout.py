"""The rules of docs/architecture.md that import-linter cannot check."""

import re

from places import CHECKOUT

import adaptctl

SOURCE = CHECKOUT / "adaptctl"


def test_pipelines_has_one_file_for_each_function_of_the_api():
    functions = {name for name in adaptctl.__all__ if name.islower()}
    assert {file.stem for file in (SOURCE / "pipelines").glob("[a-z]*.py")} == functions


def test_only_tasks_asks_which_task_a_model_has():
    asking = re.compile(r"""\.task [!=]=|isinstance\(.*(Classifier|Detector)\w*\)""")
    files = {
        file.relative_to(SOURCE).as_posix()
        for file in SOURCE.rglob("*.py")
        if asking.search(file.read_text())
    }
    # The two public classes refuse each other's files, and the readers say what they have found.
    assert {name for name in files if not name.startswith("tasks/")} == {
        "runtime/classifier.py",
        "runtime/detector.py",
        "data/labelled.py",
    }


def test_each_folder_of_tests_is_a_packages():
    folders = {file.parent.name for file in (CHECKOUT / "tests").rglob("test_*.py")}
    assert folders - {package.name for package in SOURCE.iterdir()} == {"e2e"}
