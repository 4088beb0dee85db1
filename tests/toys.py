"""Small envs, agents and models whose right answers can be worked out by hand."""

from dataclasses import dataclass
from typing import ClassVar

import gymnasium
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from wmplan import registry
from wmplan.core.episode import Episode, Step
from wmplan.core.protocols import Outcome, Params, Scales
from wmplan.core.spec import Actions, Field, Spec
from wmplan.data.moments import Moments
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.experiment import assembly
from wmplan.rollout.controller import Controller
from wmplan.rollout.host import HostDriver

UNIT = Params(None, Scales(*map(np.float32, (0, 1, 1, 1, 0, 1))))
LINE = Spec((Field((), 1),), Actions(1, low=(-1.0,), high=(1.0,), shape=(1,)), max_steps=50)


class Counter(gymnasium.Env):
    """Observes the step index and pays 1 a step. `events` maps a step to its info."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-1, 1, (1,))
    seeds_stepped: ClassVar[list] = []  # one entry for each step of any instance

    def __init__(self, length=3, terminates=True, events=None):
        self.length = length
        self.terminates = terminates
        self.events = events or {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.seed = seed
        return self.observe(), {}

    def observe(self):
        return np.array([self.t], np.float32)

    def step(self, action):
        self.t += 1
        self.seeds_stepped.append(self.seed)
        over = self.t >= self.length
        return (
            self.observe(),
            1.0,
            over and self.terminates,
            over and not self.terminates,
            self.events.get(self.t, {}),
        )


class CrashOrArrive(Counter):
    """Even seeds crash at step 2; odd ones succeed at step 50."""

    def reset(self, *, seed=None, options=None):
        self.length, self.events = (
            (50, {50: {"success": True}}) if seed % 2 else (2, {2: {"collision": True}})
        )
        return super().reset(seed=seed)


class Slider(gymnasium.Env):
    """x' = x + a, rewarded for staying at 0, with a channel that never changes. It prints, as envs do."""

    observation_space = spaces.Dict({"x": spaces.Box(-9, 9, (), np.float64), "same": spaces.Box(0, 9, (1,))})
    action_space = spaces.Box(-0.4, 0.3, (1,))

    def __init__(self, nan_in_episode=None):
        self.nan_in_episode = nan_in_episode
        self.episodes = 0
        print("a slider was made")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t, self.episodes = self.np_random.uniform(-1.5, 1.5), 0, self.episodes + 1
        return {"x": np.array(self.x), "same": np.float32([7.1])}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.x, self.t = self.x + float(action[0]), self.t + 1
        x = np.nan if self.episodes == self.nan_in_episode else self.x
        return (
            {"same": np.float32([7.1]), "x": np.array(x)},
            -abs(self.x),
            False,
            self.t >= 12,
            {"is_success": abs(self.x) < 0.1},
        )


class SeenSlider(Slider):
    """Draws x as a bright spot."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}

    def render(self):
        places = np.linspace(-3, 3, 16)
        spot = np.exp(-2 * (places[:, None] ** 2 + (places - self.x) ** 2))
        return (255 * spot[..., None]).astype(np.uint8).repeat(3, -1)


gymnasium.register("Slider-v0", Slider)


# The planners that need no actor.
SEARCHES = [name for name in registry.BUILT_IN["planner"] if not assembly.needs_actor(name)]


@dataclass(frozen=True)
class Constant:
    value: float = 0.0
    size: int = 1
    sees_state: bool = False

    def initial(self, params):
        return ()

    def act(self, params, carry, obs, key):
        return carry, jnp.full((1, self.size), self.value)


@dataclass(frozen=True)
class Line:
    """The exact model of x' = x + a. It pays x, collides above `wall`, and ends at `end`."""

    wall: float = np.inf
    end: float = np.inf

    def initial(self, params):
        return jnp.zeros(1)

    def observe(self, params, belief, action, obs, key):
        return obs

    def imagine(self, params, belief, action, key):
        gain = 1.0 if params.weights is None else params.weights
        return belief + gain * action

    def predict(self, params, belief):
        return Outcome(belief[0], 1.0 * (belief[0] > self.wall), 1.0 * (belief[0] < self.end))

    def decode(self, params, belief):
        return belief


class LineEnv(Counter):
    """The env that `Line` models."""

    def __init__(self, length=10, wall=np.inf):
        super().__init__(length, terminates=False)
        self.wall = wall

    def reset(self, *, seed=None, options=None):
        self.x = 0.0
        return super().reset(seed=seed)

    def observe(self):
        return np.array([self.x], np.float32)

    def step(self, action):
        self.x += float(action[0])
        obs, _, terminated, truncated, _ = super().step(action)
        return obs, self.x, terminated, truncated, {"collision": self.x > self.wall}


def play(make, seeds, envs=1, repeat=1, agent=None, params=UNIT, **limits):
    driver = HostDriver(GymVectorEnv(make, envs), Controller(agent or Constant()), repeat)
    return sorted(driver.play(params, seeds, **limits), key=lambda episode: episode.index)


def episode_of(obs, actions=None, index=0, terminated=False):
    obs = np.array(obs, np.float32).reshape(len(obs), -1)
    steps = [
        Step(row, float(t > 0), terminated=terminated and t == len(obs) - 1) for t, row in enumerate(obs)
    ]
    actions = np.zeros(len(obs) - 1) if actions is None else actions
    return Episode.from_steps(index, index, steps, np.array(actions, np.float32)[:, None], len(actions))


def moments_of(*episodes):
    moments = Moments.empty(episodes[0].rows.obs.shape[1])
    for episode in episodes:
        moments = moments.add(episode)
    return moments
