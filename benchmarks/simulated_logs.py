"""The monitor on its simulated logs, beside the same rule without a model.

Usage: python benchmarks/simulated_logs.py [BUDGET]     such as 1/day; by default, the usual limits
"""

import sys
import tempfile

import wmplan
from wmplan.monitoring.plants import PLANTS

SEEDS = (0, 1, 2)


def main(budget: str | None = None) -> None:
    for name in PLANTS:
        with tempfile.TemporaryDirectory() as out:
            runs = [
                wmplan.monitor(simulated=name, seed=seed, false_alarms=budget, out=out, quiet=True)
                for seed in SEEDS
            ]
        for detector in "model", "no_model", "autoregression", "hotelling_t2":
            found = [run if detector == "model" else run["baselines"][detector] for run in runs]
            leads = [each["lead_time"] for each in found]
            detected, faults = (sum(lead[key] for lead in leads) for key in ("detected", "faults"))
            daily = ", ".join(f"{24 * lead['false_alarms_per_hour']:.2f}" for lead in leads)
            f1 = sum(each["f1"] for each in found) / len(found)
            print(
                f"{name}, {detector}: {detected} of {faults} faults, F1 {f1:.2f}, false alarms a day {daily}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
