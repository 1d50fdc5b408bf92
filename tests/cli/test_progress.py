import sys

from splat_addon.cli import console


def test_the_eta_follows_the_rate_so_far():
    assert console.describe("Work", 5, 20, 30) == "Work [######------------------]  25% 5/20 ETA 1:30"
    assert console.describe("Work", 0.5, 1, 4000).endswith(" 50% ETA 1:06:40")
    assert console.describe("Work", 0, 20, 30).endswith("ETA ?")


def test_a_log_gets_whole_lines(capsys, monkeypatch):
    monkeypatch.setattr(console, "_LOG_INTERVAL_SECONDS", 0)
    assert list(console.progress("ab", 2, "Work")) == ["a", "b"]
    assert [line.split()[-3] for line in capsys.readouterr().err.split("\n")[:-1]] == ["1/2", "2/2"]


def test_a_terminal_gets_one_line_that_is_erased(capsys, monkeypatch):
    monkeypatch.setattr(console, "_TERMINAL_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    list(console.progress("ab", 2, "Work"))
    _, first, second, blank, end = capsys.readouterr().err.split("\r")
    assert "1/2" in first
    assert (blank, end) == (" " * len(second), "")
