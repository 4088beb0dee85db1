"""How far ahead a model's forecasts can be trusted."""

from typing import NamedTuple

from wmplan.evaluation.fidelity.curves import FidelityScores


class Horizon(NamedTuple):
    steps: int
    censored: bool  # no error left the tolerance, so `steps` is a lower bound

    def __str__(self) -> str:
        return f"{'at least ' * self.censored}{self.steps} agent step{'s' * (self.steps != 1)}"


def trusted_horizon(fidelity: FidelityScores | None) -> Horizon | None:
    """The shorter of those on held-out episodes and on random actions, since a planner tries both kinds."""
    sets = [fidelity, fidelity.get("random")] if fidelity else []
    return min((Horizon(c["tolerance_horizon"], c["censored"]) for c in sets if c), default=None)


def horizon_reason(fidelity: FidelityScores | None, planning_horizon: int | None) -> str:
    if not fidelity or not (horizon := trusted_horizon(fidelity)):
        return "Rollout error is not measured, so no horizon is given."
    within = f"within {fidelity['tolerance']:g} standard deviations"
    text = (
        f"Forecasts stay {within} for {horizon}"
        if horizon.steps
        else f"Not even one step is forecast {within}"
    )
    contacts = fidelity.get("contacts")
    if contacts and not contacts["censored"] and contacts["tolerance_horizon"] < horizon.steps:
        text += f", and around collisions for {contacts['tolerance_horizon']}"
    text += f"; the planner looks {planning_horizon} ahead." if planning_horizon else "."
    if fidelity["rmse"][-1] >= fidelity["persistence_rmse"][-1]:
        text += (
            f" At horizon {fidelity['horizon'][-1]} they are no better than repeating the last observation."
        )
    return text
