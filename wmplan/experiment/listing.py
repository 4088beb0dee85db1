"""`wmplan list`: what can be named."""

import inspect

from wmplan import catalog
from wmplan.experiment import registry


def available() -> dict[str, dict[str, str]]:
    """For each kind of thing, its names and a line on each."""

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
    return {
        "tasks": tasks | {"gym:<id>": "Any Gymnasium env.", "dmc:<domain>-<task>": "A task of dm_control."},
        "models": documented("model"),
        "agents": described("agents"),
        "planners": documented("planner")
        | {
            "random": "Reference: uniform actions.",
            "oracle": "Reference: the run's planner on the true simulator.",
        },
        "experiments": described("experiments"),
        "sweeps": described("experiments/sweeps"),
    }
