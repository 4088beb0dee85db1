import jax
import jax.numpy as jnp
import pytest

import wmplan
from wmplan.cli.display import show
from wmplan.experiment import assembly
from wmplan.experiment.bench import cases, meter
from wmplan.experiment.settings import load_config


def test_arithmetic_counts_loops_and_leaves_out_what_is_unused():
    def work(x, w):
        return jax.lax.scan(lambda x, _: (x @ w, x @ w @ w), x, length=7)[0]

    assert meter.multiply_adds(work, jnp.ones((3, 5)), jnp.ones((5, 5))) == 7 * 3 * 5 * 5


def test_nested_spans_count_once():
    assert meter.covered([(1, 2), (0, 3), (5, 7), (6, 8)]) == 6


@pytest.mark.parametrize(
    ("experiment", "shape", "peers"),
    [("quickstart", cases.PLANET, 120_000 * 385_400), ("dmc", cases.TD_MPC2, 3072 * (3 * 1.4e6 + 1.7e6))],
)
def test_a_decision_does_as_much_arithmetic_as_its_peers(experiment, shape, peers):
    with cases.decisions(assembly.resolve(load_config(experiment, shape)), 1) as work:
        assert peers <= work.multiply_adds <= 1.02 * peers


def test_the_command(capsys):
    result = wmplan.bench("closed-loop", quick=True, quiet=True)
    case = result["cases"]["closed-loop"]
    assert case["per_second"] * case["seconds_per_call"] == pytest.approx(2 * 80)
    assert case["share_of_ceiling"] == pytest.approx(case["gflops"] / result["ceiling_gflops"])
    show("bench", result)
    assert "env steps/s" in capsys.readouterr().out
    with pytest.raises(wmplan.InputError, match="Did you mean 'guided'"):
        wmplan.bench("guidd")
