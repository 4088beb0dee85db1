import sys

import jax
import jax.numpy as jnp
import pytest

import wmplan
from wmplan.cli import display
from wmplan.config.loading import load_config
from wmplan.experiment import assembly
from wmplan.launch.bench import cases, meter, processes
from wmplan.nn.products import product


def test_arithmetic_counts_loops_and_leaves_out_what_is_unused():
    def work(x, w):
        return jax.lax.scan(lambda x, _: (x @ w, x @ w @ w), x, length=7)[0]

    assert meter.multiply_adds(work, jnp.ones((3, 5)), jnp.ones((5, 5))) == 7 * 3 * 5 * 5
    assert meter.multiply_adds(product, jnp.ones((2, 300, 5)), jnp.ones((5, 4))) == 600 * 5 * 4


def test_nested_spans_count_once():
    assert meter.covered([(1, 2), (0, 3), (5, 7), (6, 8)]) == 6


def td_mpc2_multiply_adds():
    """In one decision at the 5M size. It evaluates all five Q heads, and then keeps two."""

    def mlp(inputs, outputs):
        return inputs * 512 + 512 * 512 + 512 * outputs

    dynamics, head, policy = mlp(512 + 6, 512), mlp(512 + 6, 101), mlp(512, 2 * 6)
    encoder, proposal = 24 * 256 + 256 * 512, 3 * policy + 2 * dynamics
    candidate = 3 * (dynamics + head) + policy + 5 * head
    return encoder + 24 * proposal + 6 * 512 * candidate


@pytest.mark.parametrize(
    ("experiment", "shape", "peers"),
    [("quickstart", cases.PLANET, 120_000 * 385_400), ("dmc", cases.TD_MPC2, td_mpc2_multiply_adds())],
)
def test_a_decision_does_as_much_arithmetic_as_its_peers(experiment, shape, peers):
    with cases.decisions(assembly.resolve(load_config(experiment, shape)), 1) as work:
        assert peers <= work.multiply_adds <= 1.02 * peers


def test_the_command(capsys):
    result = wmplan.bench("closed-loop", quick=True, quiet=True)
    case = result["cases"]["closed-loop"]
    assert case["per_second"] * case["seconds_per_call"] == pytest.approx(2 * 80)
    assert case["share_of_ceiling"] == pytest.approx(case["gflops"] / result["ceiling_gflops"])
    display.show(display.bench(result))
    assert "env steps/s" in capsys.readouterr().out
    with pytest.raises(wmplan.InputError, match="Did you mean 'guided'"):
        wmplan.bench("guidd")


STAND_IN = """
import json, os, sys, time
from wmplan.launch.bench import processes

name = sys.argv[1]
print("More than a pipe holds.\\n" * 10_000, file=sys.stderr)
if name == "dies":
    sys.exit("Out of memory.")
time.sleep({"slow": 0.5, "stuck": 600}.get(name, 0))
compiled = time.time()
processes.wait_for_turn()
started = time.time()
time.sleep(0.1)
settings = os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"], processes.NO_CEILING in sys.argv
print(json.dumps({"compiled": compiled, "started": started, "ended": time.time(), "settings": settings}))
"""


def test_overlapped_cases_are_timed_alone_and_a_failure_ends_them_all(monkeypatch):
    monkeypatch.setattr(processes, "_command", lambda name, *_: [sys.executable, "-c", STAND_IN, name])
    fast, slow = processes.overlapped(["fast", "slow"], "auto", True, lambda: None).values()
    assert slow["compiled"] <= fast["started"] < fast["ended"] <= slow["started"]
    assert (fast["settings"], slow["settings"]) == (["false", True], ["false", False])
    with pytest.raises(wmplan.RunError, match=r"'dies' ended with the status 1\. Out of memory"):
        processes.overlapped(["stuck", "dies"], "auto", True, lambda: None)
