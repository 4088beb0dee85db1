import pytest

from wmplan.report.aggregate.figures import learning_curves
from wmplan.report.run_figures import learning_curve, utility_against_error

RETURNS = [20, 150, 300]


@pytest.fixture
def history(make_utility):
    """Validations of two episodes each, with t intervals as wide as they then are."""
    rows = []
    for i, mean in enumerate(RETURNS, 1):
        utility = make_utility(mean) | {"return": {"mean": mean, "low": mean - 4000, "high": mean + 4000}}
        row = {"env_steps": 1000 * i, "train_return": mean, "loss": {}}
        rows.append(row | {"utility": {"cem": utility}, "fidelity": {"rmse": [1 / i]}})
    return rows


def share_of_height(ax):
    """That the returns span."""
    low, high = ax.get_ylim()
    assert low < min(RETURNS) < max(RETURNS) < high
    return (max(RETURNS) - min(RETURNS)) / (high - low)


def test_a_wide_interval_does_not_flatten_the_returns(history):
    assert share_of_height(learning_curve(history, {}).axes[0]) > 0.6
    assert share_of_height(utility_against_error(history).axes[0]) > 0.6


def test_two_seeds_do_not_flatten_their_mean(make_run, overview_of):
    curves = [dict(zip([1, 2, 100_000], [s * r for r in RETURNS], strict=True)) for s in (0.7, 1.3)]
    groups = overview_of([make_run(i, "gym:Some-v0", curve=curve) for i, curve in enumerate(curves)]).groups
    assert share_of_height(learning_curves(groups, [], "env_steps", "return").axes[0]) > 0.6


def test_a_control_is_a_level_unless_it_would_flatten_the_curve(history, make_utility):
    controls = {"idle": make_utility(400), "random": make_utility(-9000)}
    summary = {"env_steps": 3000, "utility": {"cem": make_utility(280)}, "controls": controls}
    ax = learning_curve(history, summary).axes[0]
    levels = {line.get_label(): line.get_ydata()[0] for line in ax.lines}
    assert levels["doing nothing: 400"] == 400 < ax.get_ylim()[1]
    assert "random actions: -9000, off the scale" in levels
    assert share_of_height(ax) > 0.5
