"""The table of utility."""

from typing import Any

from wmplan.report.cells import (
    Table,
    cell,
    percent,
)


def table(agents: dict[str, Any], over: str = "episodes") -> Table:
    first = next(iter(agents.values()))
    if not first["episodes"]:
        return Table("Utility", [], [], "Not measured: the run has no env. --set env.id=... names one.")
    kinds = list(first["collision_by_kind"]) if len(first["collision_by_kind"]) > 1 else []

    def cells(figures: dict[str, Any]) -> dict[str, str]:
        row = {
            name.replace("_", " "): cell(figures[name], percent)
            for name in ("success", "collision", "safe_success")
        }
        row |= {"return": cell(figures["return"]), "steps to success": cell(figures["steps_to_success"])}
        row |= {f"collision: {kind}": cell(figures["collision_by_kind"][kind], percent) for kind in kinds}
        if "model_steps" in figures:
            row |= {"model steps": str(figures["model_steps"]), "latency (ms)": cell(figures["latency_ms"])}
        return row

    note = f"{first['episodes']} held-out episodes; 95% intervals over {over}."
    if diverged := [
        f"{name} {figures['diverged']}" for name, figures in agents.items() if figures["diverged"]
    ]:
        note += f" Diverged episodes, counted as failures: {', '.join(diverged)}."
    if len(agents) == 1:
        return Table("Utility", ["", *agents], [list(item) for item in cells(first).items()], note)
    return Table(
        "Utility", ["", *cells(first)], [[name, *cells(f).values()] for name, f in agents.items()], note
    )
