"""How much a random split inflates a monitor's scores, compared with `wmplan monitor`'s split by time.

Usage: python benchmarks/random_split.py HEALTHY_LOG [TRAIN_ROWS]

Both splits train on as many rows. The random one draws windows of 20 rows from the whole log.
"""

import sys

import numpy as np

from wmplan.data.logs.log import read_log
from wmplan.monitoring.fitting import fit
from wmplan.monitoring.rows import Wanted, prepare

WINDOW = 20


def main(path: str, train_rows: int = 1000) -> None:
    log = prepare(read_log(path), Wanted(train_rows))
    series = log.series()
    window = np.arange(len(log.log)) // WINDOW
    drawn = np.random.default_rng(0).choice(window[-1], train_rows // WINDOW, replace=False)
    for name, trained in ("by time", window < len(drawn)), ("at random", np.isin(window, drawn)):
        cut = series._replace(first=series.first | np.r_[True, trained[1:] != trained[:-1]])
        monitor = fit(log.columns, cut.at(trained))
        rows, _, alarms = monitor.watch(cut.at(~trained), 0)
        errors = monitor.forecast_errors(rows, np.ones(len(rows.first), bool), 10)
        rates = ", ".join(f"{key} {found.on.mean():.1%}" for key, found in alarms.items())
        print(f"{name}: at horizon 10, MASE {errors['mase'][9]:.2f} and CRPS {errors['crps'][9]:.2f}")
        print(f"  rows in false alarm: {rates}")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
