"""The kinds of processor that a wheel's machine code can be made for. The build reads this too."""

from functools import cache
from typing import NamedTuple

from llvmlite import binding


class Baseline(NamedTuple):
    """A processor and its features as LLVM names them, and the instructions that a host needs."""

    name: str
    features: str
    needs: str


# The fastest goes first. Numba fuses no multiply and add, so results equal those of native code.
BASELINES = (
    Baseline(
        "x86-64-v3",
        features="-fma",
        needs="avx avx2 bmi bmi2 cx16 f16c lzcnt movbe popcnt sahf sse3 sse4.1 sse4.2 ssse3 xsave",
    ),
    Baseline("generic", features="", needs=""),
)


@cache
def usable_baselines() -> tuple[Baseline, ...]:
    """Those whose code this machine can run, whatever Numba has been told about it."""
    try:
        has = binding.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell on every system.
        has = {}
    return tuple(each for each in BASELINES if all(map(has.get, each.needs.split())))
