"""Models from elsewhere for `toys.Slider`. A child interpreter imports this file, so it needs only NumPy."""

import os
import subprocess
import time
from collections import ChainMap
from pathlib import Path

import numpy as np


class Exact:
    """The env's channels are ("same", "x")."""

    context, gain = 1, 1.0

    def path(self, obs, actions, plans):
        return obs[:, None, -1:, 1] + self.gain * plans[..., 0].cumsum(2)

    def predict(self, obs, actions, plans):
        x = self.path(obs, actions, plans)
        return {"obs": np.stack([np.full_like(x, 7.1), x], -1), "reward": -abs(x)}


class Fragile(Exact):
    """While the file `die` exists, it exits once the run in `out` has saved two episodes."""

    def predict(self, obs, actions, plans):
        if Path("die").exists() and len(list(Path("out/journal").glob("*.npz"))) >= 2:
            print("the last words")
            os._exit(7)
        return super().predict(obs, actions, plans)


class Served:
    def echo(self, value):
        print("printing must not reach the messages")
        return value

    def fail(self):
        return ChainMap()["missing"]

    def hang(self):
        time.sleep(600)

    def pid(self):
        return os.getpid()

    def start_workers(self):
        """A plain one, one in a session of its own, and one of those whose parent has gone."""
        workers = [subprocess.Popen(["sleep", "60"], start_new_session=own).pid for own in (False, True)]
        daemon = subprocess.check_output("sleep 60 >/dev/null & echo $!", shell=True, start_new_session=True)
        return [*workers, int(daemon)]
