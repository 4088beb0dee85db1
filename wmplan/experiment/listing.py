"""`wmplan list`: the built-in parts and experiments."""

import inspect

from wmplan import catalog, registry
from wmplan.envs.registry import BACKENDS, Backend
from wmplan.envs.remote.suites import SUITES, Suite


def available() -> dict[str, dict[str, str]]:
    """For each kind of part, the names with a one-line description of each."""

    def described(folder: str) -> dict[str, str]:
        return {name: catalog.read_toml(path)["description"] for name, path in catalog.files(folder).items()}

    def documented(what: str) -> dict[str, str]:
        return {
            name: (inspect.getdoc(registry.find(what, name)) or "").split("\n")[0]
            for name in registry.BUILT_IN[what]
        }

    tasks = {
        name: catalog.read_toml(catalog.ROOT / "envs" / name / "task.toml")["description"]
        for name in registry.BUILT_IN["task"]
    }
    kinds: list[Backend | Suite] = [*BACKENDS.values(), *SUITES.values()]
    return {
        "tasks": tasks | {kind.usage: kind.description for kind in kinds},
        "models": documented("model"),
        "agents": described("agents"),
        "planners": documented("planner")
        | {
            "random": "Reference: uniform actions.",
            "oracle": "Reference: the run's planner on the true simulator.",
        },
        "axes": documented("axis"),
        "experiments": described("experiments"),
        "sweeps": described("experiments/sweeps"),
    }
