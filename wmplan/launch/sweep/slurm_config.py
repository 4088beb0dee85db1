"""[slurm]: what each job asks of the cluster."""

from typing import Annotated

import msgspec

from wmplan.core.options import Count, NonNegative, Whole

Line = Annotated[str, msgspec.Meta(pattern=r"\A[^\r\n]*\Z")]  # a second line would be a command of the script


class SlurmConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Empty or 0 leaves the choice to the cluster."""

    partition: Line = ""
    account: Line = ""
    qos: Line = ""
    constraint: Line = ""
    minutes: Count = 240  # a job that needs longer is requeued
    cpus: Whole = 0
    gpus: Whole = 0
    memory_gb: NonNegative = 0.0
    grace_seconds: Count = 90  # warning before the time limit, in which to end a round and save
    requeues: Whole = 20  # for running out of time; those for pre-emption are not counted
