import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from toys import LINE, UNIT, Line, episode_of

from wmplan import registry
from wmplan.agents.critic import Critic
from wmplan.agents.mpc import Mpc
from wmplan.agents.objective import Objective
from wmplan.agents.oracle import Simulator
from wmplan.core.protocols import Outcome, PlanSpace
from wmplan.data.replay import Replay, episode_rows
from wmplan.envs.mujoco.task_env import TaskEnv
from wmplan.envs.tasks.pillars import Pillars
from wmplan.envs.tasks.slalom import Slalom
from wmplan.rollout.device import DeviceDriver

KEY = jax.random.key(0)


def score(model, plan, **objective):
    problem = Mpc(model, None, Objective(**objective), LINE.actions).problem(UNIT, jnp.zeros(1))
    return [float(x[0]) for x in problem.score(jnp.array(plan)[None, :, None], KEY)]


def test_an_ending_on_step_two_of_five_is_worth_two_steps():
    outcomes = Outcome(jnp.ones(5), jnp.zeros(5), jnp.array([1.0, 0, 1, 1, 1]))
    assert Objective(discount=1, terminal_value=1).value(UNIT.scales, outcomes, beyond=100.0) == 2


def test_the_discount_is_applied_once():
    outcomes = Outcome(jnp.ones(3), jnp.zeros(3), jnp.ones(3))
    assert (
        Objective(discount=0.5, terminal_value=1).value(UNIT.scales, outcomes, beyond=8.0)
        == 1 + 0.5 + 0.25 + 1
    )


def test_collisions_cost_their_weight_but_not_after_the_end():
    assert score(Line(wall=1.5), [1.0, 1.0], discount=1, collision_weight=10) == [1 + 2 - 10, 1]
    assert score(Line(wall=1.5, end=0.5), [1.0, 1.0], discount=1) == [1, 0]


def test_a_collision_that_ends_a_plan_costs_its_weight_once():
    objective = Objective(discount=1, collision_weight=10, collision_ends=True, terminal_value=1)
    certain, likely = (Outcome(jnp.ones(3), jnp.array([0, p, p]), jnp.ones(3)) for p in (1.0, 0.5))
    assert objective.value(UNIT.scales, certain, beyond=100.0) == 1 - 10
    assert objective.value(UNIT.scales, likely, beyond=100.0) == 1 + (0.5 - 5) * 1.5 + 100 / 4


@pytest.mark.parametrize("collision_ends", [False, True])
def test_the_step_cost_is_paid_until_the_episode_ends(collision_ends):
    objective = Objective(discount=1, step_cost=0.5, collision_ends=collision_ends)
    outcomes = Outcome(jnp.zeros(5), jnp.zeros(5), jnp.array([1.0, 1, 0, 1, 1]))
    assert objective.value(UNIT.scales, outcomes) == -1.5


def test_a_small_clearance_costs_part_of_a_collision():
    gains = Objective(margin=0.2, collision_weight=8).gain(
        UNIT.scales, Outcome(0.0, clearance=jnp.array([0.3, 0.1, 0]))
    )
    assert gains.tolist() == [0, -2, -8]


@pytest.mark.parametrize(("risk", "expected"), [("mean", 4), ("cvar", 1.5), ("worst", 1)])
def test_risk_measures(risk, expected):
    objective = Objective(particles=4, risk=risk, cvar_share=0.5)
    values = objective.over_particles(jnp.array([[10.0, 1, 3, 2], [1, 1, 1, jnp.nan]]))
    assert values[0] == expected
    assert jnp.isnan(values[1])


@pytest.mark.parametrize("name", ["cem", "gradient"])  # the others read the same score as cem
def test_caution_makes_a_planner_bet_less(name):
    class Bet(Line):
        """The best stake is 0.5 on average, about 0.3 in the worst quarter, and about 0.15 at worst."""

        def imagine(self, params, belief, action, key):
            return 10 * action * (1 + 0.3 * jax.random.normal(key) - action)

    def action(risk):
        planner = registry.find("planner", name)(PlanSpace(1, 1, 300))
        agent = Mpc(Bet(), planner, Objective(particles=64, risk=risk), LINE.actions)
        return float(jax.jit(agent.act)(UNIT, agent.initial(UNIT), jnp.zeros(1), KEY)[1][0, 0])

    assert action("worst") < action("cvar") < 0.4 < action("mean") < 0.6


@pytest.mark.parametrize("sample", [False, True])
def test_a_belief_is_sampled_only_when_asked(sample):
    class Keyed(Line):
        def observe(self, params, belief, action, obs, key):
            return obs + (key is not None)

    planner = registry.find("planner", "shooting")(PlanSpace(1, 1, 2))
    agent = Mpc(Keyed(), planner, Objective(), LINE.actions, sample_beliefs=sample)
    assert jax.jit(agent.act)(UNIT, agent.initial(UNIT), jnp.zeros(1), KEY)[0].belief == sample


def test_a_detour_holds_one_random_action_and_then_returns_to_the_plan():
    planner = registry.find("planner", "cem")(PlanSpace(1, 1, 120))
    agent = Mpc(Line(), planner, Objective(), LINE.actions, detours=0.1)

    def step(carry, key):
        carry, plan = agent.act(UNIT, carry, jnp.zeros(1), key)
        return carry, (carry.on_detour, plan[0, 0])

    on_detour, actions = jax.lax.scan(step, agent.initial(UNIT), jax.random.split(KEY, 4000))[1]
    assert on_detour.mean() == pytest.approx(0.1 / (0.1 + 0.4), abs=0.03)
    assert actions[~on_detour].min() > 0.9
    assert actions[on_detour].mean() == pytest.approx(0, abs=0.15)
    goes_on = on_detour[1:] & on_detour[:-1]
    np.testing.assert_array_equal(actions[1:][goes_on], actions[:-1][goes_on])


def test_the_critic_learns_known_values():
    replay = Replay(LINE, 99)
    critic = Critic(1, discount=0.5)
    replay.add(episode_rows(episode_of([0, 1, 2, 3], terminated=True)))
    replay.add(episode_rows(episode_of([-2, -2, -2])))  # cut by a time limit, so it would go on for ever
    batch = replay.sample(np.random.default_rng(0), (32,), 5)
    adam = optax.adam(0.001)

    def step(carry, _):
        weights, state = carry
        slow = UNIT._replace(critic=weights)
        slope = jax.grad(lambda w: critic.loss(UNIT._replace(critic=w), slow, batch))(weights)
        change, state = adam.update(slope, state)
        return (optax.apply_updates(weights, change), state), None

    weights = critic.init(KEY)
    (weights, _), _ = jax.lax.scan(step, (weights, adam.init(weights)), length=600)
    values = critic.value(UNIT._replace(critic=weights), jnp.array([[0.0], [1], [2], [-2]]))
    np.testing.assert_allclose(values, [1.75, 1.5, 1, 2], atol=0.05)


def test_the_oracle_gets_past_the_pillars():
    env = TaskEnv(Pillars(), "c")
    planner = registry.find("planner", "icem")(PlanSpace(7, 2, 48))
    agent = Mpc(Simulator(env, 2), planner, Objective(margin=0.1), env.spec.actions, sees_state=True)
    params = UNIT._replace(scales=UNIT.scales._replace(reward=np.float32(0.3)))
    episodes = list(DeviceDriver(env, agent, repeat=2).play(params, range(3)))
    assert [(e.rows.success[-1], e.rows.cost.max()) for e in episodes] == [(1, 0)] * 3


def test_the_oracle_solves_slalom():
    env = TaskEnv(Slalom(), "c")
    planner = registry.find("planner", "evolution")(PlanSpace(8, 2, 80))
    objective = Objective(discount=0.95, collision_weight=40, collision_ends=True)
    agent = Mpc(Simulator(env, 3), planner, objective, env.spec.actions, sees_state=True)
    params = UNIT._replace(scales=UNIT.scales._replace(reward=np.float32(0.3)))
    episodes = list(DeviceDriver(env, agent, repeat=3).play(params, range(6)))
    assert [(e.rows.success[-1], e.rows.cost.max()) for e in episodes] == [(1, 0)] * 6
