"""What takes a process of its own to see: the disk cache, the pool's threads, fork and exit."""

import json
import os
import shutil
import subprocess
import sys

import pytest

PRELUDE = """
import json, os, sys, time
import numpy as np
import opweave as ow
def work():
    return float(ow.sum(ow.asarray(np.ones(1 << 20)) * 2)) + float(ow.ones(()) + 1)
"""
REPORT = "print(json.dumps({'value': work(), 'xdsl': 'xdsl' in sys.modules, **ow.stats()}))"
VALUE = 2**21 + 2
linux = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")


def run(script, cache):
    environment = os.environ | {"OPWEAVE_CACHE_DIR": str(cache)}
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + script], env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    report, _ = run(REPORT, cache)
    assert report["value"] == VALUE and report["kernels_compiled"] > 0
    return cache


def test_a_warm_cache_needs_no_compiler(warm):
    report, errors = run(REPORT, warm)
    assert [report[name] for name in ("value", "kernels_compiled", "graphs_compiled", "xdsl")] == [VALUE, 0, 0, False]
    assert report["disk_hits"] > 0 and not errors


def test_damaged_entries_are_rebuilt(warm, tmp_path):
    cache = shutil.copytree(warm, tmp_path / "cache")
    entries = sorted(cache.iterdir())
    contents = [entry.read_bytes() for entry in entries]
    for number, (entry, data) in enumerate(zip(entries, contents)):
        flipped = data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]
        entry.write_bytes([data[: len(data) // 2], flipped, b"", contents[number - 1]][number % 4])
    report, _ = run(REPORT, cache)
    assert (report["value"], report["disk_hits"], report["disk_writes"]) == (VALUE, 0, len(entries))
    assert not run(REPORT, cache)[0]["xdsl"]


def test_an_unwritable_cache_warns_once_and_works(tmp_path):
    (tmp_path / "file").touch()
    report, errors = run(REPORT, tmp_path / "file" / "cache")
    assert report["value"] == VALUE and errors.count("RuntimeWarning: opweave cannot write its cache") == 1


def test_idle_workers_sleep(warm):
    script = """
with ow.context(threads=4):
    work()
time.sleep(0.1)
start = time.process_time()
time.sleep(0.4)
print(time.process_time() - start)
"""
    assert run(script, warm)[0] < 0.1


@linux
def test_the_pool_stays_within_the_affinity(warm):
    script = """
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
before = set(os.listdir('/proc/self/task'))
work()
by_default = set(os.listdir('/proc/self/task')) - before
with ow.context(threads=3):
    work()
asked_for = set(os.listdir('/proc/self/task')) - before
print([len(by_default), [len(os.sched_getaffinity(int(task))) for task in asked_for]])
"""
    assert run(script, warm)[0] == [0, [1, 1]]


def test_both_sides_of_a_fork_go_on(warm):
    script = """
ow.context(threads=3).set_default()
expected = work()
pending = ow.ones(()) + 1
if (child := os.fork()) == 0:
    sys.exit(work() != expected or float(pending) != 2)
print(json.dumps([os.waitpid(child, 0)[1], work()]))
"""
    assert run(script, warm)[0] == [0, VALUE]


def test_exit_is_clean_with_work_pending_and_running(warm):
    script = """
import threading
ow.context(threads=3).set_default()
print(work())
pending, snapshot = ow.ones(1 << 20) * 2, np.asarray(ow.ones(()) + 1)
def forever():
    while True:
        work()
threading.Thread(target=forever, daemon=True).start()
time.sleep(0.05)
"""
    assert run(script, warm) == (VALUE, "")
