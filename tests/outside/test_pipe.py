import os
import signal
from contextlib import closing

import numpy as np
import psutil
import pytest
from outside_toys import Served

from wmplan import InputError, RunError
from wmplan.core.pipe.peers import CallFailed, Child


@pytest.fixture
def child(other_python):
    with closing(Child(Served, other_python, 60, "model")) as child:
        yield child


def test_values_come_back_unchanged_and_an_exception_leaves_the_child_usable(child):
    large = (
        np.arange(600_000, dtype=np.float32).reshape(3, -1).T
    )  # more than a pipe holds, and not contiguous
    value = {
        "large": large,
        "rest": [np.zeros((0, 2)), np.array(True), np.uint8(3), ("é", None, np.inf, 2**70)],
    }
    with pytest.raises(CallFailed, match="KeyError: 'missing'") as caught:
        child.call("fail")
    trace = caught.value.failure.trace  # the served file is wmplan's own, so only what it called is shown
    assert "__missing__" in trace
    assert "outside_toys.py" not in trace
    back = child.call("echo", value)
    np.testing.assert_equal(back, value)
    assert [x.dtype for x in (back["large"], *back["rest"][:3])] == [np.float32, float, bool, np.uint8]
    with pytest.raises(TypeError, match="cannot be sent"):
        child.call("echo", np.array([object()]))
    process = psutil.Process(child.call("pid"))
    assert not process.net_connections("all")
    child.close()
    assert not process.is_running()


def test_a_child_that_is_killed_says_so_at_every_later_call(child):
    os.kill(child.call("pid"), signal.SIGKILL)
    for _ in range(2):
        with pytest.raises(RunError, match="died while in `echo`, from signal 9"):
            child.call("echo", 1)


def test_a_child_that_hangs_is_stopped(child):
    pid = child.call("pid")
    child._timeout = 0.3
    with pytest.raises(RunError, match=r"no answer for 0.3 s.*model.timeout"):
        child.call("hang")
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize(("python", "message"), [("no/such/python", "Cannot start"), ("false", "with NumPy")])
def test_a_wrong_interpreter_is_refused(python, message):
    with pytest.raises(InputError, match=message):
        Child(Served, python, 60, "model")
