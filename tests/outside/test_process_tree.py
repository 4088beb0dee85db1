"""However a child process ends, the processes that it started end too."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from outside_toys import Served

from wmplan import RunError
from wmplan.core.pipe.peers import Child

PARENT = """
import sys
from outside_toys import Served
from wmplan.core.pipe.peers import Child

child = Child(Served, sys.executable, 60, "model")
print(child.call("pid"), *child.call("start_workers"), flush=True)
child.call("hang")
"""


def survivors(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 20
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(is_alive, processes))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_when_wmplan_gets_a_signal(number):
    tests = Path(__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tests), str(tests.parent)])}
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE, env=environment) as parent:
        processes = [psutil.Process(int(pid)) for pid in parent.stdout.readline().split()]
        parent.send_signal(number)
    assert len(processes) == 4
    assert survivors(processes) == []


@pytest.mark.parametrize("hangs", [False, True])
def test_when_the_child_is_closed_or_times_out(hangs):
    before = psutil.Process().children()
    child = Child(Served, sys.executable, 60, "model")
    processes = [psutil.Process(pid) for pid in child.call("start_workers")]
    if hangs:
        child._timeout = 0.1
        with pytest.raises(RunError, match="no answer"):
            child.call("hang")
    else:
        child.close()
    assert survivors(processes) == []
    assert set(psutil.Process().children()) <= set(before)
