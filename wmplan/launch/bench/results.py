"""What `wmplan.bench` returns."""

from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:  # only the cases' own processes import JAX
    from wmplan.core.machine import Machine


class PeakMemory(TypedDict):
    peak_memory_mb: float
    peak_device_memory_mb: float | None  # None on a CPU


class Speed(PeakMemory):
    unit: str  # of work, such as "decision"
    shape: dict[str, int]
    per_second: float  # units
    ms_each: float
    seconds_per_call: float  # the median
    calls: int
    multiply_adds: float  # in a unit
    gflops: float
    compile_seconds: float


class Measurement(TypedDict):
    """What a case's process prints as JSON."""

    speed: Speed
    ceiling_gflops: float | None  # None if another case measures it
    precision: str
    environment: "Machine"


class CaseResult(Speed):
    share_of_ceiling: float


class BenchResult(TypedDict):
    format: int
    quick: bool
    overlap: bool
    precision: str
    environment: "Machine"
    ceiling_gflops: float  # of one large matrix product on one device
    cases: dict[str, CaseResult]
