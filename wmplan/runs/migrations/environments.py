"""The env of a run that began before an env's own images, or its convention for success, were used."""

from dataclasses import replace

import msgspec

from wmplan.core.spec import Spec
from wmplan.envs.config import EnvConfig
from wmplan.envs.environment import Environment
from wmplan.envs.pixels import DEFAULT_CAMERA
from wmplan.envs.registry import given_success_at, make_environment


def judged_as_stored(environment: Environment, config: EnvConfig, stored: Spec) -> Environment:
    """A run keeps the images that it began with, and its convention for success unless the config has one."""
    if environment.spec.tiled and not stored.tiled:  # the stored run was trained on `render()`
        rendered = make_environment(msgspec.structs.replace(config, camera=DEFAULT_CAMERA))
        environment = replace(rendered, data=environment.data)
    success_at = given_success_at(config) or stored.success_at
    return replace(environment, spec=msgspec.structs.replace(environment.spec, success_at=success_at))
