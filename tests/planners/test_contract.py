"""What every planner must do, on problems with known optima."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import SEARCHES

from wmplan import registry
from wmplan.core.errors import BudgetError
from wmplan.core.protocols import PlanSpace, Problem
from wmplan.core.spec import Actions
from wmplan.planners.constrained import Constrained
from wmplan.planners.gradient import GRADIENT_COST
from wmplan.planners.icem import coloured_noise
from wmplan.planners.sampling import Gaussian, Ranked

NAMES = [*SEARCHES, "guided", "search"]
SAMPLERS = [name for name in NAMES if name != "gradient"]
SPACE = PlanSpace(horizon=2, action_size=2, rollouts=3000)
TARGET = jnp.array([[0.5, -0.3], [-0.6, 0.2]])


def make(name, space=SPACE, **options):
    return registry.find("planner", name)(space, **options)


def bowl(plans):
    return -20 * ((plans - TARGET) ** 2).sum((1, 2))


def idle_actor(steps, key, size=2):
    return jnp.zeros((steps, size)) if key is None else jax.random.uniform(key, (steps, size), minval=-1)


def decide(planner, value, cost=lambda plans: jnp.zeros(len(plans)), decisions=1, propose=idle_actor):
    problem = Problem(lambda plans, key: (value(plans), cost(plans)), propose)

    def step(state, key):
        return planner.plan(state, problem, key)

    keys = jax.random.split(jax.random.key(0), decisions)
    return np.asarray(jax.lax.scan(step, planner.initial(), keys)[1][-1])


@pytest.mark.parametrize("name", NAMES)
def test_finds_the_bottom_of_a_bowl(name):
    np.testing.assert_allclose(decide(make(name), bowl), TARGET, atol=0.25)


@pytest.mark.parametrize("name", NAMES)
def test_scores_only_plans_in_bounds_and_no_more_than_it_says(name):
    scored = []

    def total(plans):
        jax.debug.callback(lambda plans: scored.append(np.array(plans)), plans)
        return 10 * plans.sum((1, 2))

    planner = make(name)
    plan = decide(planner, total, decisions=3)
    jax.effects_barrier()
    assert plan.shape == SPACE.shape
    assert plan.min() > 0.65
    assert plan.max() <= 1
    assert np.abs(np.concatenate(scored)).max() <= 1
    count = sum(map(len, scored)) / 3 + getattr(planner, "proposals", 0)
    if name == "gradient":
        count += (GRADIENT_COST - 1) * (count - planner.starts)
    assert 0.95 * SPACE.rollouts < count == planner.rollouts <= SPACE.rollouts


@pytest.mark.parametrize("name", NAMES)
def test_a_nan_score_is_never_chosen(name):
    plan = decide(make(name), lambda plans: jnp.where(plans[:, 0, 0] > 0, jnp.nan, bowl(plans)))
    assert -0.5 < plan[0, 0] <= 0
    assert np.isnan(decide(make(name), lambda plans: jnp.nan * bowl(plans))).all()


@pytest.mark.parametrize("name", ["cem", "icem", "mppi"])
def test_nan_candidates_do_not_fill_up_the_elites(name):
    planner = make(name, PlanSpace(1, 1, 300), **({"momentum": 0} if name == "icem" else {}))
    valid = jnp.arange(100) < 1
    ranked = Ranked(jnp.where(valid, 0.5, -1.0)[:, None, None], jnp.where(valid, 0, -jnp.inf), valid)
    assert planner.refit(Gaussian(jnp.zeros((1, 1)), jnp.ones((1, 1))), ranked).mean == 0.5


@pytest.mark.parametrize("name", SAMPLERS)
def test_finds_the_best_discrete_sequence(name):
    actions = Actions(3, discrete=True)
    wanted = jax.nn.one_hot(jnp.array([2, 0, 1]), 3)
    planner = make(name, PlanSpace(3, 3, 600, discrete=True))
    actor = partial(idle_actor, size=3)
    plan = decide(planner, lambda plans: 5 * (actions.canonical(plans) * wanted).sum((1, 2)), propose=actor)
    assert plan.argmax(-1).tolist() == [2, 0, 1]


@pytest.mark.parametrize("name", [name for name in NAMES if registry.options("planner", name, {})])
def test_no_option_is_dead(name):
    def plan(**options):
        planner = make(name, PlanSpace(4, 2, 240), **options)
        return decide(
            planner,
            lambda plans: bowl(plans[:, ::2]),
            lambda plans: 0.08 * jnp.abs(plans[:, 0, 0]),
            decisions=2,
        )

    usual = plan()
    for option, value in registry.options("planner", name, {}).items():
        changed = value**2 if isinstance(value, int) else 0.9 if value < 0.5 else value / 2
        assert not np.array_equal(plan(**{option: changed}), usual), option


@pytest.mark.parametrize("name", NAMES)
def test_a_budget_that_is_too_small_says_what_is_needed(name):
    with pytest.raises(BudgetError) as error:
        make(name, PlanSpace(2, 2, 1))
    assert np.isfinite(decide(make(name, PlanSpace(2, 2, error.value.needed)), bowl)).all()


@pytest.mark.parametrize("name", [name for name in NAMES if name != "shooting"])
def test_a_warm_start_improves_on_a_small_budget(name):
    def error(decisions):
        options = {"gradient": {"initial_std": 0.1, "step_size": 0.03}, "evolution": {}}
        planner = make(name, PlanSpace(6, 2, 40), **options.get(name, {"initial_std": 0.1}))
        return np.abs(
            decide(planner, lambda p: -20 * ((p - 0.9) ** 2).sum((1, 2)), decisions=decisions) - 0.9
        ).mean()

    assert error(25) < error(1) / 2


def test_evolution_and_search_find_a_long_detour_that_cem_misses():
    def value(plans):
        x, y = jnp.moveaxis(jnp.cumsum(plans, 1), -1, 0)
        blocked = ((jnp.abs(x) < 9) & (y > 2) & (y < 5)).any(1)
        return y.sum(1) - 1000 * blocked

    space = PlanSpace(24, 2, 600)
    ahead = {name: decide(make(name, space), value)[:, 1].sum() for name in ("evolution", "search", "cem")}
    assert ahead["cem"] <= 2
    assert ahead["evolution"] > 10
    assert ahead["search"] > 10


def test_search_does_not_average_two_safe_ways_into_a_crash():
    def either_side(plans):
        return -100.0 * (jnp.abs(plans[:, 0, 0]) < 0.9)

    assert abs(decide(make("search"), either_side, propose=idle_actor)[0, 0]) >= 0.9


@pytest.mark.parametrize("name", ["guided", "search"])
def test_it_takes_a_proposal_that_no_search_would_find(name):
    def needle(plans):
        return 100.0 * (jnp.abs(plans - TARGET).max((1, 2)) < 1e-3)

    def actor(steps, key):
        return -TARGET if key is None else TARGET

    np.testing.assert_allclose(decide(make(name), needle, propose=actor), TARGET, atol=1e-3)
    assert np.abs(decide(make(name), needle) - TARGET).max() > 0.1


def test_policy_is_the_actor_and_scores_nothing():
    assert decide(make("policy"), None).tolist() == [[0, 0]]
    assert decide(make("policy", sample=True), None).all()


def test_constrained_ranks_every_safe_plan_above_every_unsafe_one():
    order = Constrained(SPACE, limit=0.1).order(
        jnp.array([9.0, 8, 1, 2, 7]), jnp.array([0.9, 0.2, 0.0, 0.1, 0.5])
    )
    assert order.tolist() == [3, 2, 1, 4, 0]


def test_constrained_does_not_average_two_safe_ways_into_a_crash():
    plan = decide(
        Constrained(SPACE), lambda p: -(p**2).sum((1, 2)), lambda p: 1.0 * (jnp.abs(p[:, 0, 0]) < 0.9)
    )
    assert abs(plan[0, 0]) >= 0.9


def test_constrained_falls_back_on_the_least_risky_plan():
    plan = decide(Constrained(SPACE), lambda p: p[:, 0, 0], lambda p: 0.7 + 0.2 * p[:, 0, 0])
    assert plan[0, 0] == -1


@pytest.mark.parametrize(("beta", "low", "high"), [(0, -0.05, 0.05), (2, 0.6, 1)])
def test_coloured_noise_has_unit_variance(beta, low, high):
    noise = np.asarray(coloured_noise(jax.random.key(0), (4000, 16, 1), beta))[..., 0]
    np.testing.assert_allclose(noise.std(0), 1, atol=0.06)
    assert low < np.corrcoef(noise[:, 5], noise[:, 6])[0, 1] < high


@pytest.mark.parametrize(("share", "mean"), [(1.0, 49.5), (0.1, 4.5)])
def test_guided_averages_only_its_elite_share_of_plans_with_equal_values(share, mean):
    planner = make("guided", PlanSpace(1, 1, 108), iterations=1, elite_share=share)
    ranked = Ranked(jnp.arange(100.0).reshape(100, 1, 1), jnp.zeros(100), jnp.ones(100, bool))
    assert planner.refit(None, ranked).mean.item() == pytest.approx(mean)
