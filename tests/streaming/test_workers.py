import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from splat_addon.streaming.workers import Workers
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
