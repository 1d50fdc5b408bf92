import os
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from splat_addon.building.opening import open_with_outline
from splat_addon.core.asset import ReadOptions
from splat_addon.core.errors import SplatError
from splat_addon.engine.open_assets import OpenAssets
from splat_addon.formats.opening import open_asset
from splat_addon.streaming import worker
from splat_addon.streaming.chunk_store import ChunkStore
from splat_addon.streaming.jobs import Job, JobPool, JobState
from splat_addon.streaming.worker import pipe
from tests.support import ROOT, SAMPLE
from tests.support.sog_writer import random_splats, write_sog


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


@pytest.fixture
def workers():
    pool = JobPool(2)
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


def finish(workers, *jobs):
    wait_for(lambda: workers.poll() or all(job.is_over for job in jobs))


def start(workers, function, *arguments, **options):
    job = workers.add(Job("a test", function, arguments, **options))
    workers.dispatch()
    return job


def result(workers, function, *arguments):
    finish(workers, job := start(workers, function, *arguments))
    return job


@pytest.mark.parametrize("size", [7, 3 << 20])
def test_output_at_start_up_does_no_harm(workers, site_hook, size):
    site_hook(f"import sys\nfor out in sys.stdout, sys.stderr: print('x' * {size}, file=out, flush=True)")
    assert result(workers, abs, -3).value == 3


@pytest.mark.parametrize("descriptor", [1, 2])
def test_output_during_a_job_does_no_harm(workers, descriptor):
    assert result(workers, os.write, descriptor, b"banner\n").value == 7
    assert result(workers, print, "x" * (1 << 20)).state == JobState.DONE
    assert result(workers, abs, -3).value == 3


def test_a_job_that_reads_its_input_does_not_take_the_next_call(workers):
    assert result(workers, os.read, 0, 8).value == b""


def test_a_worker_ignores_pythons_variables_and_has_its_parents_path(workers, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("raise SystemExit(3)")
    (tmp_path / "added_later.py").write_text("def answer(): return 42")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    assert result(workers, __import__("added_later").answer).value == 42


def test_a_worker_that_cannot_start_says_why(workers, site_hook, capsys):
    site_hook("raise SystemExit('no licence')")
    error = result(workers, abs, -3).error
    assert "could not start" in error and "no licence" in error
    assert "hook.py" in capsys.readouterr().err


def test_a_worker_that_never_starts_is_given_up(workers, site_hook, monkeypatch):
    site_hook("import time; time.sleep(1000)")
    monkeypatch.setattr(worker, "START_SECONDS", 0.1)
    assert "could not start" in result(workers, abs, -3).error
    assert not workers.workers


def test_a_native_crash_keeps_its_traceback(workers, capsys):
    assert "died" in result(workers, os.abort).error
    assert "worker_main.py" in capsys.readouterr().err


def test_a_traceback_holds_no_secrets(workers, capsys):
    error = result(workers, int, "http://me:s3cr3t@127.0.0.1/key=s3cr3t/a.json?token=s3cr3t").error
    printed = capsys.readouterr().err
    assert "ValueError" in error and "a.json" in printed
    assert "s3cr3t" not in error + printed


def test_a_bug_is_not_blamed_on_the_file_and_its_traceback_is_printed_once(workers, capsys):
    chunks = ChunkStore(workers)
    chunks.options = ReadOptions(cache=None, online=False)  # which no reader expects
    assets, location = OpenAssets(chunks), "http://127.0.0.1/a.json"
    assert assets.try_open(location) is None
    wait_for(lambda: workers.poll() or workers.results >= 2)
    with pytest.raises(SplatError, match=r"^Splat Stream met a bug of its own \(AttributeError"):
        assets.try_open(location)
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
    result(workers, int)
    job = start(workers, bytes, 3 << 20)
    time.sleep(0.7)
    finish(workers, job)
    assert len(job.value) == 3 << 20


def test_the_job_of_a_killed_worker_is_run_again(workers, tmp_path):
    job = start(workers, *script(f"while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.01)"))
    workers.workers[0].process.kill()
    workers.workers[0].process.wait()
    (tmp_path / "go").touch()
    finish(workers, job)
    assert job.state == JobState.DONE


def script(source):
    return exec, f"import os, time\n{source}", {}


def test_jobs_run_by_priority_and_an_unwanted_one_never(workers):
    workers.size = 1
    jobs = [workers.add(Job("a test", time.perf_counter, (), priority)) for priority in (1, 3, 4, 2)]
    jobs[2].is_wanted = False
    finish(workers, *jobs)
    assert jobs[1].value < jobs[3].value < jobs[0].value
    assert (jobs[2].state, jobs[2].value) == (JobState.CANCELLED, None)


def test_concurrency_is_bounded_and_a_slow_job_that_nobody_wants_is_stopped(workers):
    workers.size = 1
    unwanted, waiting = (start(workers, time.sleep, seconds) for seconds in (100, 0))
    assert (len(workers.workers), waiting.state) == (1, JobState.WAITING)
    unwanted.is_wanted = False
    finish(workers, unwanted, waiting)
    assert (unwanted.state, waiting.state) == (JobState.CANCELLED, JobState.DONE)


def test_progress_arrives_before_the_result(workers):
    job = start(workers, open_with_outline, str(SAMPLE), ReadOptions(), None, False, reports_progress=True)
    finish(workers, job)
    assert 0 < job.progress < 1 and job.value[0].format == "Streamed SOG"


@pytest.mark.parametrize("keeps_trying", [False, True])
def test_a_failed_job_is_tried_again_if_it_asks_to_be(workers, tmp_path, keeps_trying):
    job = start(workers, open_asset, str(tmp_path / "late.sog"), ReadOptions(), keeps_trying=keeps_trying)
    wait_for(lambda: workers.poll() or "no such file" in job.error)
    write_sog(tmp_path / "late.sog", random_splats(5))
    finish(workers, job)
    assert (job.state, bool(job.error)) == (
        (JobState.DONE, False) if keeps_trying else (JobState.FAILED, True)
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_busy_worker_does_not_outlive_a_killed_parent():
    script = """
import time
from splat_addon.streaming.jobs import Job, JobPool
pool = JobPool(1)
first, second = pool.add(Job("", int, (), 1)), pool.add(Job("", time.sleep, (1000,)))
while not first.is_over:
    pool.poll()
    time.sleep(0.01)
print(pool.workers[0].process.pid, flush=True)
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
