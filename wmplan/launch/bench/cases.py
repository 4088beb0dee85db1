"""The work that is timed. Each case is built from a config and called as a run calls it.

Weights and data are random, which changes no cost. docs/speed.md gives the reasons for the shapes.
"""

import json
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from wmplan.config.loading import load_config
from wmplan.config.schema import Config, ModelConfig
from wmplan.core import hardware, machine
from wmplan.core.episode import Batch
from wmplan.core.protocols import Agent, Params
from wmplan.core.spec import Actions, Field, Spec
from wmplan.core.tables import RawTable
from wmplan.data.moments import Moments
from wmplan.data.replay import Windows
from wmplan.data.stream_replay import StreamReplay
from wmplan.envs.registry import make_environment
from wmplan.evaluation.context import Context, make_runner
from wmplan.evaluation.forecaster import Forecaster
from wmplan.experiment import adaptation, assembly, learning
from wmplan.experiment.components import make_replay
from wmplan.launch.bench import meter, processes
from wmplan.launch.bench.results import Measurement, Speed
from wmplan.rollout.controller import AgentInput, Controller
from wmplan.training.collector import UPDATES_PER_CALL
from wmplan.training.interleaved import updates_per_call
from wmplan.training.together import SeedBatch

SPEC = Spec((Field((), 24),), Actions(6), max_steps=1000)

# A state of 200 and a latent of 30, and as deep as gives PlaNet's 385,000 multiply-adds a step.
PLANET = {
    "models.rssm": {"deter": 200, "extra_stoch": 6, "hidden": 200, "head_hidden": 200, "depth": 5},
    "agent": {"horizon": 12, "budget": 12 * 1000 * 10},
    "planners.cem": {"iterations": 10, "elite_share": 0.1},
}
# TD-MPC2's 1.4M multiply-adds a step, and 3.4M for the terminal value: its policy and all five Q heads.
TD_MPC2 = {
    "preset": "rssm-actor",
    "models.rssm": {"deter": 256, "hidden": 512, "head_hidden": 512, "depth": 3, "markov": False},
    "actor": {"hidden": 512, "depth": 13},
    "agent": {"horizon": 3, "budget": 3 * (512 * 6 + 24)},
    "planners.guided": {"iterations": 6, "proposals": 24},
}
# What the default agent chooses for a control task with dense rewards, such as a walker.
AGENT = adaptation.settings_for(
    adaptation.Measured(
        SPEC.max_steps, discrete=False, collisions=False, change=1.0, sparse=False, survival=False
    )
)
TOY = {
    "models.latent": {"hidden": 16},
    "models.rssm": {"deter": 16, "hidden": 16, "head_hidden": 16, "depth": 1},
    "models.dreamerv3": {"deter": 16, "hidden": 16, "head_hidden": 16, "latents": 4},
    "actor": {"hidden": 16, "depth": 1, "horizon": 2},
    "agent": {"horizon": 3, "budget": 600},
    "train": {"batch": 4, "window": 4},
}


class Work(NamedTuple):
    unit: str
    call: Callable[[], Any]
    units: Callable[[], int]  # in a call
    multiply_adds: float  # in a unit
    shape: dict[str, int]


def _params(config: Config, spec: Spec, model: Any) -> Params:
    shapes = learning.make_learner(config, spec, model).param_shapes(spec)
    rng = np.random.default_rng(0)
    params = jax.tree.map(lambda x: rng.normal(0, 0.03, x.shape).astype(x.dtype), shapes)
    return jax.device_put(params._replace(scales=shapes.scales))


def _decision_cost(agent: Agent, params: Params, spec: Spec) -> int:
    carry = jax.eval_shape(agent.initial, params)
    obs = np.zeros(spec.obs_size, np.float32)
    return meter.multiply_adds(agent.act, params, carry, obs, jax.random.key(0))


@contextmanager
def decisions(config: Config, episodes: int) -> Iterator[Work]:
    """From observations on the host to plans on the host."""
    model = assembly.make_model(config, SPEC)
    agent = assembly.make_mpc(config, SPEC, model, config.agent.planner)
    params = _params(config, SPEC, model)
    controller = Controller(agent)
    observations = np.random.default_rng(0).random((episodes, SPEC.obs_size), "f")
    inputs = {i: AgentInput(obs, np.uint32(i), np.int32(1)) for i, obs in enumerate(observations)}
    shape = {"episodes": episodes, "horizon": config.agent.horizon, "rollouts": agent.planner.rollouts}
    with controller.batch(params, episodes) as decide:
        cost = _decision_cost(agent, params, SPEC)
        yield Work("decision", partial(decide, inputs), lambda: episodes, cost, shape)


@contextmanager
def updates(config: Config, seeds: int) -> Iterator[Work]:
    """Includes drawing the windows from replay, and writing their beliefs back."""
    train = config.train
    envs = config.env.num_envs
    model = assembly.make_model(config, SPEC)
    learner = learning.make_learner(config, SPEC, model)
    scales = Moments.empty(SPEC.obs_size).scales()
    rng = np.random.default_rng(0)
    key = jax.random.key(0)
    belief = jax.eval_shape(model.initial, Params(None, scales))
    beliefs = jax.tree.map(lambda x: rng.random((envs, *x.shape), "f"), belief)
    replay = StreamReplay(SPEC, 10_000 // envs, envs, beliefs)
    for step in range(10_000 // envs):
        obs, action, reward = (rng.random(x.shape[1:], "f") for x in replay.columns[:3])
        rows = Batch(obs, action, reward, 0, np.nan, 1, step % 500 == 0)
        replay.add(*jax.tree.map(lambda x: np.expand_dims(x, 0), (rows, beliefs)))
    # On a CPU, a call's overhead is negligible, and all its updates for 8 seeds would take too long.
    per_call = 1 if seeds > 1 and not hardware.on_accelerator() else updates_per_call(train, envs)
    draw = partial(replay.draw, rng, (per_call, train.batch), train.window)
    states = [learner.init(jax.random.key(seed)) for seed in range(seeds)]
    update = learner.update
    batch = SeedBatch(update, seeds) if seeds > 1 else lambda calls: [update(*calls[0])]

    def arguments(state: Any, windows: Windows) -> tuple[Any, ...]:
        return state, scales, windows.rows, key, windows.starts

    def call() -> Any:
        drawn = [draw() for _ in states]
        results = batch([arguments(*pair) for pair in zip(states, drawn, strict=True)])
        for windows, (*_, found) in zip(drawn, results, strict=True):
            replay.refresh(windows, found)
        states[:] = [state for state, *_ in results]
        return states

    # Counting traces a second learner, so that the first one's tracing is still timed.
    counted = learning.make_learner(config, SPEC, assembly.make_model(config, SPEC))
    cost = meter.multiply_adds(counted.update, *arguments(states[0], draw())) / per_call
    shape = {"seeds": seeds, "batch": train.batch, "window": train.window}
    yield Work("update", call, lambda: seeds * per_call, cost, shape)


@contextmanager
def round_updates(config: Config, _: int) -> Iterator[Work]:
    """Those of training in rounds, with drawing their windows from replay."""
    train = config.train
    learner = learning.make_learner(config, SPEC, assembly.make_model(config, SPEC))
    rng = np.random.default_rng(0)
    rows = 10_000
    replay = make_replay(config, SPEC, rows, seeds=1)
    obs, action, reward, ones = (rng.random(x.shape, "f") for x in replay.columns[:4])
    ones[:] = 1
    replay.add(Batch(obs, action, reward, 0 * ones, np.nan * ones, ones, np.arange(rows) % 500 == 0))
    scales = Moments.empty(SPEC.obs_size).scales()._replace(change_std=np.ones(SPEC.obs_size, "f"))
    key = jax.random.key(0)
    states = deque([learner.init(key)], maxlen=1)

    def arguments() -> tuple[Any, ...]:
        return states[0], scales, replay.sample(rng, (UPDATES_PER_CALL, train.batch), train.window), key

    def call() -> Any:
        states.append(learner.update(*arguments())[0])
        return states[0]

    counted = learning.make_learner(config, SPEC, assembly.make_model(config, SPEC))  # as in `updates`
    cost = meter.multiply_adds(counted.update, *arguments()) / UPDATES_PER_CALL
    yield Work("update", call, lambda: UPDATES_PER_CALL, cost, {"batch": train.batch, "window": train.window})


@contextmanager
def closed_loop(config: Config, episodes: int) -> Iterator[Work]:
    """An evaluation, physics and scoring included. An untrained agent plays to the time limit."""
    environment = make_environment(config.env)
    spec = environment.spec
    model = assembly.make_model(config, spec)
    runner = make_runner(config, environment, assembly.make_mpc(config, spec, model, config.agent.planner))
    moments = Moments.empty(spec.obs_size)
    params = _params(config, spec, model)
    last = deque[Any](maxlen=1)
    cost = _decision_cost(runner.agent, params, spec)
    with closing(environment.make_envs()) as envs:
        context = Context(config, environment, envs, model, params, moments, Forecaster(model), runner)
        yield Work(
            "env step",
            lambda: last.append(context.play(context.runner, episodes).rows),
            lambda: sum(row["env_steps"] for row in last[0]),
            cost / config.env.action_repeat,
            {"episodes": episodes, "model_steps": config.agent.budget},
        )


def measure(
    name: str, precision: str, quick: bool, *, overlap: bool = False, ceiling: bool = True
) -> Measurement:
    accelerated = hardware.on_accelerator()
    if precision == "auto":
        precision = ModelConfig().precision
    cases: dict[str, tuple[Callable[..., Any], str, RawTable, int]] = {
        "cem": (decisions, "quickstart", PLANET, 1),
        "cem-batch": (decisions, "quickstart", PLANET, 100),
        "guided": (decisions, "dmc", TD_MPC2, 1),
        "updates": (updates, "dreamerv3", {}, 1),
        "updates-seeds": (updates, "dreamerv3", {}, 8),
        "closed-loop": (closed_loop, "quickstart", {}, 10_000 if accelerated else 100),
        "agent-update": (round_updates, "default", AGENT, 1),
        "agent-decision": (decisions, "default", AGENT, 1),
        "agent-decision-batch": (decisions, "default", AGENT, 20),
    }
    make, experiment, shape, size = cases[name]
    config = load_config(experiment, {**shape, **(TOY if quick else {}), "model.precision": precision})
    duration = 0.2 if quick else 3.0 if overlap else 8.0
    with make(assembly.resolve(config), min(size, 2) if quick else size) as work:
        timing = meter.timed(work.call, duration, processes.wait_for_turn if overlap else None)
    per_second = work.units() / timing.seconds
    speed: Speed = {
        "unit": work.unit,
        "shape": work.shape,
        "per_second": per_second,
        "ms_each": 1000 / per_second,
        "seconds_per_call": timing.seconds,
        "calls": timing.calls,
        "multiply_adds": work.multiply_adds,
        "gflops": 2 * work.multiply_adds * per_second / 1e9,
        "compile_seconds": timing.compile_seconds,
        **meter.peak_megabytes(),  # before the ceiling's matrices add to it
    }
    return {
        "speed": speed,
        "ceiling_gflops": meter.ceiling_gflops(precision, duration / 2) if ceiling else None,
        "precision": precision,
        "environment": machine.describe(),
    }


if __name__ == "__main__":
    options = {"overlap": processes.OVERLAP in sys.argv, "ceiling": processes.NO_CEILING not in sys.argv}
    print(json.dumps(measure(sys.argv[1], sys.argv[2], sys.argv[3] == "1", **options)))
