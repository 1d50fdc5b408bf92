import sys
import threading

import pytest

from splat_addon.cli import console


@pytest.mark.parametrize(("interval", "total", "prints"), [(0, 2, True), (0, 1, False), (5, 2, False)])
def test_a_log_gets_whole_lines_and_only_of_long_work(capsys, monkeypatch, interval, total, prints):
    monkeypatch.setattr(console, "_LOG_INTERVAL_SECONDS", interval)
    threads = set(threading.enumerate())
    with console.progress_bar("Work", total) as show:
        show(1)
        assert set(threading.enumerate()) <= threads
    lines = capsys.readouterr().err.splitlines()
    assert any(line.startswith("Work  50%") and "ETA" in line for line in lines) if prints else not lines


def test_a_terminal_gets_one_line_that_is_erased(capsys, monkeypatch):
    monkeypatch.setattr(console, "_TERMINAL_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with console.progress_bar("Work", 2) as show:
        show(1)
    *_, last, blank, end = capsys.readouterr().err.split("\r")
    assert "50%" in last and "\n" not in last
    assert (blank.strip(), end) == ("", "")
