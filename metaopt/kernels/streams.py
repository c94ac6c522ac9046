"""Random streams: one per run, so that no run's numbers depend on another's.

The generator is SplitMix64 (Steele, Lea and Flood, OOPSLA 2014). Its n-th output is a hash of
start + n·γ, so eight outputs cost one vector hash.
"""

import hashlib
from typing import Any

import numpy as np

from metaopt.kernels.arrays import LANES, Floats, Ints, Record, Records, record_type
from metaopt.kernels.compile import helper, inline, kernel
from metaopt.kernels.lanes import Lanes, from_bits, lane_counts, sqrt, store
from metaopt.kernels.maths import cos_turns, log, sin_turns

_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_GAMMA_PER_VECTOR = np.uint64(int(_GAMMA) * LANES % 2**64)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_ONE = np.uint64(0x3FF0000000000000)  # the encoding of 1.0
_BLOCK = 2 * LANES

STREAM = record_type(
    counter=np.uint64,
    normals_left=np.int64,
    cauchys_left=np.int64,
    normals=(np.float64, (_BLOCK,)),
    cauchys=(np.float64, (_BLOCK,)),
)


def new_streams(count: int) -> Records:
    return np.zeros(count, STREAM)


def seed_stream(streams: Records, row: int, *identity: int | str) -> None:
    """Start a stream at a point that depends on `identity` alone."""
    digest = hashlib.blake2b(" ".join(map(str, identity)).encode(), digest_size=8).digest()
    streams[row] = (int.from_bytes(digest, "little"), 0, 0, 0.0, 0.0)


@inline
def _mix(bits: Any) -> Any:
    bits = (bits ^ (bits >> np.uint64(30))) * _MIX_1
    bits = (bits ^ (bits >> np.uint64(27))) * _MIX_2
    return bits ^ (bits >> np.uint64(31))


@inline
def random_bits(stream: Record) -> np.uint64:
    stream.counter += _GAMMA
    return _mix(stream.counter)


@inline
def uniform(stream: Record) -> float:
    """Uniform on [0, 1)."""
    return float(np.int64(random_bits(stream) >> np.uint64(12))) * 2.0**-52


@inline
def below(stream: Record, count: int) -> int:
    """Uniform on 0, …, count − 1."""
    return int(np.int64(((random_bits(stream) >> np.uint64(32)) * np.uint64(count)) >> 32))


@inline
def uniform_lanes(stream: Record) -> Lanes:
    """The next eight values of `uniform`."""
    bits = _mix(lane_counts() * _GAMMA + stream.counter)
    stream.counter += _GAMMA_PER_VECTOR
    return from_bits((bits >> np.uint64(12)) | _ONE) - 1.0


@inline
def normal_lanes(stream: Record) -> tuple[Lanes, Lanes]:
    """Sixteen standard normal numbers, by the Box–Muller transform."""
    radius = sqrt(-2.0 * log(1.0 - uniform_lanes(stream)))
    angle = uniform_lanes(stream)
    return radius * cos_turns(angle), radius * sin_turns(angle)


@helper
def _refill_normals(stream: Record) -> None:
    first, second = normal_lanes(stream)
    store(stream.normals, 0, first)
    store(stream.normals, LANES, second)
    stream.normals_left = _BLOCK


@helper
def _refill_cauchys(stream: Record) -> None:
    for start in range(0, _BLOCK, LANES):
        angle = 0.5 * uniform_lanes(stream)
        store(stream.cauchys, start, cos_turns(angle) / sin_turns(angle))
    stream.cauchys_left = _BLOCK


@inline
def normal(stream: Record) -> float:
    """Standard normal."""
    if stream.normals_left == 0:
        _refill_normals(stream)
    stream.normals_left -= 1
    return stream.normals[stream.normals_left]


@inline
def cauchy(stream: Record) -> float:
    """Standard Cauchy."""
    if stream.cauchys_left == 0:
        _refill_cauchys(stream)
    stream.cauchys_left -= 1
    return stream.cauchys[stream.cauchys_left]


@kernel
def fill_uniform(streams: Records, rows: Ints, out: Floats) -> None:
    """Fill `out[k]` from the stream of `rows[k]`."""
    for k in range(len(rows)):
        for column in range(out.shape[1]):
            out[k, column] = uniform(streams[rows[k]])
