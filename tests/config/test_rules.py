import msgspec
import pytest

from wmplan.config.loading import from_table, load_config, with_overrides
from wmplan.config.rules import differences, rule_of
from wmplan.config.schema import as_table
from wmplan.core.options import Rule

RESUME, EVALUATE, COMPARE, REPORT, TASK = Rule.RESUME, Rule.EVALUATE, Rule.COMPARE, Rule.REPORT, Rule.TASK


@pytest.mark.parametrize(
    ("key", "rule"),
    [
        ("train.batch", Rule.FIXED),
        ("train.env_steps", RESUME),
        ("train.keep_checkpoints", RESUME | COMPARE | REPORT),
        ("agent.horizon", EVALUATE),
        ("planners.my.module:Planner.reach", EVALUATE),
        ("models.rssm.deter", Rule.FIXED),
        ("models.ensemble.disagreement_weight", EVALUATE),
        ("eval.episodes", Rule.SCORING),
        ("eval.every", EVALUATE | COMPARE | REPORT),
        ("shift.mass", Rule.SCORING),
        ("axes.my:Axis.limit", Rule.SCORING),
        ("env.kwargs.g", TASK),
        ("env.action_low", TASK),
        ("data.updates", RESUME),
        ("data.truncated", RESUME | EVALUATE),
    ],
)
def test_a_setting_has_its_own_rule_or_its_tables(key, rule):
    assert rule_of(key) == rule


def test_differences_leave_out_what_a_rule_allows():
    config = load_config("smoke")
    other = with_overrides(config, {"train.env_steps": 5, "train.batch": 3, "roles.updates": 7})
    assert set(differences(config, other)) == {"train.env_steps", "train.batch", "roles.updates"}
    assert differences(config, other, unless=RESUME) == {"train.batch": (16, 3)}


def test_a_stored_config_keeps_a_table_for_each_built_in_axis():
    config = load_config("smoke")
    table = msgspec.toml.decode(msgspec.toml.encode(as_table(config)))
    assert (table["shift"]["mass"], table["video"]["size"], "axes" in table) == ([2.0], 112, False)
    assert from_table(table) == config
