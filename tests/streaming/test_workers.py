import os
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from splat_addon.core.asset import ReadOptions
from splat_addon.streaming import workers as workers_module
from splat_addon.streaming.chunk_store import ChunkStore
from splat_addon.streaming.workers import Workers, pipe
from tests.support import ROOT


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


@pytest.fixture
def workers():
    pool = Workers(2)
    yield pool
    pool.stop()


@pytest.fixture
def site_hook(tmp_path, monkeypatch):
    """Gives workers a Python of their own, which runs the given code as it starts."""
    builder = venv.EnvBuilder(symlinks=os.name != "nt")
    builder.create(tmp_path)
    python = builder.ensure_directories(tmp_path)
    monkeypatch.setattr(sys, "executable", python.env_exe)
    Path(python.lib_path, "hook.pth").write_text("import hook")
    return Path(python.lib_path, "hook.py").write_text


def result(workers, function, *arguments):
    workers.submit("job", function, *arguments)
    (outcome,) = wait_for(workers.poll)
    return outcome


@pytest.mark.parametrize("size", [7, 3 << 20])
def test_output_at_start_up_does_no_harm(workers, site_hook, size):
    site_hook(f"import sys\nfor out in sys.stdout, sys.stderr: print('x' * {size}, file=out, flush=True)")
    assert result(workers, abs, -3).value == 3


@pytest.mark.parametrize("descriptor", [1, 2])
def test_output_during_a_job_does_no_harm(workers, descriptor):
    assert result(workers, os.write, descriptor, b"banner\n").value == 7
    assert result(workers, print, "x" * (1 << 20)).crash is None
    assert result(workers, abs, -3).value == 3


def test_a_job_that_reads_its_input_does_not_take_the_next_call(workers):
    assert result(workers, os.read, 0, 8).value == b""


def test_a_worker_ignores_pythons_variables_and_has_its_parents_path(workers, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("raise SystemExit(3)")
    (tmp_path / "added_later.py").write_text("def answer(): return 42")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    assert result(workers, __import__("added_later").answer).value == 42


def test_a_worker_that_cannot_start_says_why(workers, site_hook):
    site_hook("raise SystemExit('no licence')")
    outcome = result(workers, abs, -3)
    assert outcome.died and "could not start" in outcome.crash and "no licence" in outcome.crash
    assert "Traceback" in outcome.traceback and "hook.py" in outcome.traceback


def test_a_worker_that_never_starts_is_given_up(workers, site_hook, monkeypatch):
    site_hook("import time; time.sleep(1000)")
    monkeypatch.setattr(workers_module, "START_SECONDS", 0.1)
    assert "could not start" in result(workers, abs, -3).crash
    assert not workers.process_ids


def test_a_native_crash_keeps_its_traceback(workers):
    outcome = result(workers, os.abort)
    assert outcome.died and "worker_main.py" in outcome.traceback


def test_a_traceback_holds_no_secrets(workers):
    outcome = result(workers, int, "http://me:s3cr3t@127.0.0.1/key=s3cr3t/a.json?token=s3cr3t")
    assert "ValueError" in outcome.crash and "a.json" in outcome.traceback
    assert "s3cr3t" not in repr(outcome)


def test_a_bug_is_not_blamed_on_the_file_and_its_traceback_is_printed_once(capsys):
    library = ChunkStore()
    library.options = ReadOptions(cache=None, online=False)  # which no reader expects

    def failure():
        library.poll()
        try:
            library.try_open("http://127.0.0.1/a.json")
        except Exception as error:
            return str(error)

    try:
        message = wait_for(failure)
        wait_for(lambda: failure() and library.workers.jobs)
        wait_for(library.poll)
    finally:
        library.workers.stop()
    assert message.startswith("Splat Stream met a bug of its own (AttributeError") and message.isprintable()
    assert capsys.readouterr().err.count("Traceback (most recent call last)") == 1


@pytest.mark.skipif(sys.platform == "darwin", reason="its pipes have one size")
def test_a_pipe_holds_several_answers():
    reader, writer = pipe(1 << 20)
    os.set_blocking(writer, False)
    assert os.write(writer, bytes(900_000)) == 900_000
    os.close(reader)
    os.close(writer)


def test_a_large_answer_survives_a_slow_reader(workers, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    workers.submit("start", int)
    wait_for(workers.poll)
    workers.submit("job", bytes, 3 << 20)
    time.sleep(0.7)
    assert len(wait_for(workers.poll)[0].value) == 3 << 20


def test_a_killed_worker_is_reported_and_replaced(workers):
    workers.submit("doomed", time.sleep, 100)
    os.kill(workers.process_ids[0], signal.SIGTERM)
    assert [(outcome.job, outcome.died) for outcome in wait_for(workers.poll)] == [("doomed", True)]
    workers.submit("next", abs, -3)
    assert wait_for(workers.poll)[0].value == 3


def test_concurrency_is_bounded_and_a_slow_job_that_nobody_wants_is_stopped(workers):
    for job in ("wanted", "unwanted"):
        assert workers.has_room(1)
        workers.submit(job, time.sleep, 100)
    assert not workers.has_room(1)
    workers.cancel_slow(lambda job: job == "unwanted", -1)
    assert workers.jobs == {"wanted"}
    assert workers.has_room(1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_busy_worker_does_not_outlive_a_killed_parent():
    script = """
import time
from splat_addon.streaming.workers import Workers
workers = Workers(1)
workers.submit(0, int)
workers.submit(1, time.sleep, 1000)
while not workers.poll():
    time.sleep(0.01)
print(workers.process_ids[0], flush=True)
time.sleep(1000)
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE) as parent:
        status = Path(f"/proc/{int(parent.stdout.readline())}/status")
        assert status.exists()
        parent.kill()

    def has_ended():
        try:
            return "zombie" in status.read_text()
        except OSError:
            return True

    wait_for(has_ended)
