"""A user's model or planner that returns a wrong shape is refused before anything runs."""

from dataclasses import dataclass

import jax.numpy as jnp
import msgspec
import pytest
from toys import LINE, Line

from wmplan import registry
from wmplan.config.loading import load_config
from wmplan.core.errors import InputError
from wmplan.core.protocols import Outcome, PlanSpace
from wmplan.experiment import assembly, contracts

SPACE = PlanSpace(3, 1, 200)


class Model(Line):
    def init(self, key):
        return jnp.ones(())

    def loss(self, params, batch, key):
        return {"error": (params.weights * batch.obs).mean()}


@dataclass
class Planner:
    space: PlanSpace
    rollouts = 1

    def initial(self):
        return jnp.zeros(2)

    def plan(self, state, problem, key):
        return state, self.sample()

    def sample(self):
        return jnp.zeros(self.space.shape)


@pytest.fixture(scope="module")
def config():
    return load_config("smoke", ["objective.terminal_value=0", "agent.horizon=3", "train.batch=2"])


@pytest.fixture
def build(config, monkeypatch):
    """Builds a subclass with the given methods, as a run builds a user's class."""

    def build(base, *, config=config, **methods):
        kind = type("Mine", (base,), {name: staticmethod(method) for name, method in methods.items()})
        monkeypatch.setattr(registry, "import_object", lambda _: kind)
        monkeypatch.setattr(registry, "options", lambda *_: {})
        if base is Planner:
            return assembly.make_mpc(config, LINE, Line(), "my:Mine")
        kind.__init__ = lambda self, spec: None
        model = msgspec.structs.replace(config.model, kind="my:Mine")
        return assembly.make_model(msgspec.structs.replace(config, model=model), LINE)

    return build


@pytest.mark.parametrize(
    ("method", "returned", "expected", "found"),
    [
        ("init", jnp.ones(2, int), "floating-point weights", "int32[2]"),
        ("observe", jnp.zeros(2), "a belief like that of `initial`, float32[1]", "float32[2]"),
        ("observe", {"x": jnp.zeros(1)}, "a belief like that of `initial`, float32[1]", "{'x': float32[1]}"),
        ("imagine", jnp.zeros(1, int), "a belief like that of `observe`, float32[1]", "int32[1]"),
        ("imagine", None, "a belief like that of `observe`, float32[1]", "None"),
        ("decode", jnp.zeros((1, 1)), "an observation of the shape [1]", "float32[1, 1]"),
        ("decode", (jnp.zeros(1),), "an observation of the shape [1]", "(float32[1],)"),
        ("predict", 1.0, "an Outcome", "float32[]"),
        ("predict", Outcome(0.0, cost=jnp.zeros(1)), "a scalar as Outcome.cost", "float32[1]"),
        ("loss", 1.0, "a dict of named scalars", "float32[]"),
        ("loss", {}, "a dict of named scalars", "{}"),
        ("loss", {"a": 1.0, "b": jnp.zeros(2)}, "a scalar as the term 'b'", "float32[2]"),
    ],
)
def test_a_models_mistake_is_named(build, method, returned, expected, found):
    with pytest.raises(InputError) as caught:
        build(Model, **{method: lambda *_: returned})
    assert str(caught.value) == (
        f"The model 'my:Mine' cannot be used: `{method}` must return {expected}, not {found}. "
        "See docs/extending.md."
    )


def test_imagine_is_checked_with_a_key_too(build):
    with pytest.raises(InputError, match="`imagine` must"):
        build(Model, imagine=lambda params, belief, action, key: belief if key is None else belief[0])


def test_with_an_actor_the_loss_that_it_trains_on_is_checked(build):
    with pytest.raises(InputError, match="`loss_and_beliefs` must return the loss terms and the beliefs"):
        build(Model, config=load_config("smoke", ["actor.enabled=true"]), loss_and_beliefs=lambda *_: {})


@pytest.mark.parametrize(
    ("returned", "expected", "found"),
    [
        (jnp.zeros((3, 1)), "the next state and a plan", "float32[3, 1]"),
        ((jnp.zeros(2), jnp.zeros(1)), "a plan of the shape [3, 1]", "float32[1]"),
        ((jnp.zeros(2), jnp.zeros((1, 3))), "a plan of the shape [3, 1]", "float32[1, 3]"),
        ((jnp.zeros(2), jnp.zeros((0, 1))), "a plan of the shape [3, 1]", "float32[0, 1]"),
        (((), jnp.zeros((3, 1))), "a state like that of `initial`, float32[2]", "()"),
        ((jnp.zeros(3), jnp.zeros((3, 1))), "a state like that of `initial`, float32[2]", "float32[3]"),
    ],
)
def test_a_planners_mistake_is_named(build, returned, expected, found):
    with pytest.raises(InputError) as caught:
        build(Planner, plan=lambda *_: returned)
    assert f"planner 'my:Mine' cannot be used: `plan` must return {expected}, not {found}." in str(
        caught.value
    )


def test_plans_of_the_wrong_shape_cannot_be_scored(build):
    with pytest.raises(
        InputError, match=r"`problem.score` plans of the shape \[n, 3, 1\], not float32\[3, 1\]"
    ):
        build(Planner, plan=lambda state, problem, key: problem.score(jnp.zeros((3, 1)), key))


def test_unusual_parts_that_work_are_accepted(build):
    build(Model, initial=lambda _: (jnp.zeros(1), 0), decode=lambda _, belief: belief[0], **_COUNTING)
    build(Model, loss=lambda params, batch, key: {"by_window": batch.reward.mean(1)})
    build(Planner, initial=lambda: 0, plan=lambda *_: [jnp.zeros(2), jnp.zeros((1, 1))])


_COUNTING = {  # a belief that starts with a Python integer, and an Outcome of Python numbers
    "observe": lambda params, belief, action, obs, key: (obs, belief[1] + obs[0]),
    "imagine": lambda params, belief, action, key: belief,
    "predict": lambda *_: Outcome(1, cost=False, clearance=None),
}


@pytest.mark.parametrize("name", registry.BUILT_IN["planner"])
def test_the_built_in_planners_keep_the_contract(name):
    contracts.check_planner(name, registry.find("planner", name)(SPACE), SPACE, assembly.needs_actor(name))


@pytest.mark.parametrize("name", registry.BUILT_IN["model"])
def test_the_built_in_models_keep_the_contract(name, config):
    spec = LINE.of_images((16, 16, 3)) if name in ("diffusion", "objects") else LINE
    contracts.check_model(name, registry.find("model", name)(spec), config, spec)


def test_a_planners_method_named_sample_does_not_change_the_beliefs(build):
    assert not build(Planner).sample_beliefs


def test_the_policy_samples_beliefs_when_asked_and_while_collecting():
    def samples(make, *changes):
        config = assembly.resolve(load_config("smoke", ["agent.planner=policy", *changes]))
        return make(config, LINE, model).sample_beliefs

    def make_policy(*arguments):
        return assembly.make_mpc(*arguments, "policy")

    model = Model()
    vars(model).update(feature_size=1, features=None, loss_and_beliefs=None)
    assert not samples(make_policy)
    assert samples(make_policy, "planners.policy.sample=true")
    assert samples(assembly.make_collector)
