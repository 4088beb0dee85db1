from pathlib import Path

import jax
import numpy as np
import pytest

import wmplan
from wmplan.experiment.stages import at_stage, spread, stages
from wmplan.experiment.stored import open_run
from wmplan.runs.checkpoints import Checkpoints

RELEASED = Path(__file__).parents[1] / "runs/released/format-1"


def test_a_short_run_has_many_stages_and_each_is_another_model(smoke_run):
    run = open_run(smoke_run)
    assert stages(run) == list(range(20, 321, 20))
    assert spread(run, 4) == [20, 80, 180, 320]
    assert spread(run, 16) == stages(run)
    assert len({at_stage(run, updates).digest for updates in stages(run)}) == 16


def test_a_snapshot_has_the_weights_of_the_checkpoint_at_its_update(smoke_run):
    checkpoint = open_run(smoke_run, step=Checkpoints(smoke_run / "checkpoints").steps()[0])
    snapshot = at_stage(open_run(smoke_run), checkpoint.updates)
    assert snapshot.checkpoint.path.suffix == ".npz"
    assert snapshot.digest != open_run(smoke_run).digest
    weights = (jax.device_get(jax.tree.leaves(own.params.weights)) for own in (snapshot, checkpoint))
    np.testing.assert_equal(*weights)


def test_a_run_without_snapshots_has_its_checkpoints(smoke_run):
    (smoke_run / "snapshots").rename(smoke_run / "elsewhere")
    run = open_run(smoke_run)
    steps = [at_stage(run, updates).env_steps for updates in spread(run, 3)]
    assert steps == Checkpoints(smoke_run / "checkpoints").steps()


def test_more_than_a_released_run_has_is_refused():
    with pytest.raises(wmplan.InputError, match=r"asks for 5, and .* has 1 \(after \d+ updates\)"):
        spread(open_run(RELEASED), 5)
