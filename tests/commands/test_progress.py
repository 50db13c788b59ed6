import logging
import os
import subprocess
import sys

import pytest

from adaptctl import progress


def test_a_log_gets_plain_lines_with_rate_and_time_left(monkeypatch, caplog, capsys):
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0)
    with caplog.at_level(logging.INFO, "adaptctl"):
        assert list(progress.track("abc", "Reading", 3)) == ["a", "b", "c"]
    assert caplog.messages[0].startswith("Reading: 1/3 images, ")
    assert caplog.messages[0].endswith("/s, 0:00:00 left")
    assert capsys.readouterr() == ("", "")


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar_and_stdout_stays_clean(source_images, tmp_path):
    screen, terminal = os.openpty()
    command = [
        sys.executable,
        "-m",
        "adaptctl",
        "prepare",
        source_images,
        "--out",
        tmp_path / "set",
        "--json",
    ]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=environment, check=True)
    shown = os.read(screen, 100_000).decode()
    os.close(screen)
    os.close(terminal)
    assert "━" in shown
    assert "images/s" in shown
    assert done.stdout.startswith(b'{"dataset"')
