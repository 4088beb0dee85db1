"""Draws each seed of `dreamerv3` and of the published code, run with the same settings.

The published code ran on JAX 0.10.2, for which its `jax.jit` calls must name their options, and without
rendering. Its flags were:

    --configs dmc_proprio --task dmc_cartpole_swingup --env.dmc.repeat 2 --batch_length 16 --report_length 16
    --run.train_ratio 128 --run.steps 25000 --agent.opt.lr 1.6e-4 --agent.report False
    --jax.platform cpu --jax.compute_dtype float32

Usage: python benchmarks/draw_dreamer_matched.py
"""

import matplotlib
from draw_curves import ROOT, save
from draw_dreamer import xy

from wmplan.report.aggregate.references import read_reference
from wmplan.report.canvas import BLUE, ORANGE, STYLE, panels


def draw() -> None:
    groups = read_reference(ROOT / "experiments/curves/dreamerv3-matched.csv")
    with matplotlib.rc_context(STYLE):
        figure, [ax] = panels(1, 1, height=3)
        for group, colour in zip(groups, (ORANGE, BLUE), strict=True):
            for i, seed in enumerate(group.seeds):
                ax.plot(*xy(seed.training), "o-", color=colour, label=None if i else group.agent)
        ax.set(title=str(groups[0].task), xlabel="env steps (thousands)", ylabel="return")
        ax.set(xlim=(0, 50), ylim=(0, None))
        ax.legend()
        save(figure, ROOT / "docs/dreamerv3-matched.png")


if __name__ == "__main__":
    draw()
