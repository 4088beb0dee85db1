"""The axis `fidelity`."""

from dataclasses import dataclass
from typing import ClassVar

from wmplan.core.seeds import Stream
from wmplan.evaluation.axis import Axis, Context, Drawing, Table
from wmplan.evaluation.fidelity import report
from wmplan.evaluation.fidelity.curves import FidelityScores, error_curves
from wmplan.report.cells import NOT_MEASURED


@dataclass(frozen=True)
class Fidelity(Axis[FidelityScores | None]):
    """Open-loop rollout error against horizon, beside persistence and a linear model."""

    name: ClassVar[str] = "fidelity"
    numbers: ClassVar[tuple[str, ...]] = (
        "tolerance_horizon",
        "random.tolerance_horizon",
        "contacts.tolerance_horizon",
    )

    def score(self, context: Context) -> FidelityScores | None:
        own = error_curves(context, context.held_out)
        if own is None:
            return None
        if context.stream != Stream.TEST:  # validation during training plays no extra episodes
            return {**own}
        random = context.random_rollouts.episodes
        if random is context.held_out:  # the model has no reward to plan with
            return {**own, "contacts": error_curves(context, random, near_contacts=True)}
        return {
            **own,
            "random": error_curves(context, random),
            "contacts": error_curves(context, [*context.held_out, *random], near_contacts=True),
        }

    def tables(self, result: FidelityScores | None) -> list[Table]:
        return [report.table(result)]

    def figures(self, result: FidelityScores | None) -> list[Drawing]:
        if not result:
            return []
        return [
            Drawing(
                "PSNR and SSIM against horizon",
                "Open loop on held-out episodes; higher is better. Persistence repeats the last real frame.",
                report.image_quality_against_horizon(result),
            ),
            Drawing(
                "Error against horizon",
                "Open loop. Persistence predicts that nothing changes. The linear model is a least-squares "
                "fit to other episodes of the same kind.",
                report.error_against_horizon(result),
            ),
            Drawing(
                "MASE and CRPS against horizon",
                "Open loop; lower is better.",
                report.other_errors_against_horizon(result),
                folded=True,
            ),
        ]

    def headline(self, result: FidelityScores | None) -> list[str]:
        if not result:
            return [NOT_MEASURED]
        return [
            *(
                "RMSE at horizon {}, {name}: {:.3g}".format(*report.headline_error(curves), name=name)
                for name, curves in report.fidelity_sets(result).items()
            ),
            f"tolerance horizon: {'at least ' * result['censored']}{result['tolerance_horizon']}",
        ]
