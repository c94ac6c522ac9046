"""Where a local search starts again."""

import math
from functools import partial

from metaopt.inputs.settings import setting
from metaopt.kernels.arrays import Floats, Record
from metaopt.kernels.compile import helper
from metaopt.kernels.streams import normal, uniform
from metaopt.optimizers.base import Board, copy_point, draw_point

nearby_share = partial(setting, help="the share of restarts that begin near the best point", high=1)


@helper
def kick(stream: Record, point: Floats, dim: int) -> None:
    """Move a few coordinates far, or many a little."""
    share, certain = dim ** -uniform(stream), int(uniform(stream) * dim)
    reach = 0.5 * 10.0 ** -uniform(stream) / math.sqrt(math.sqrt(share * dim))
    for i in range(dim):
        if i == certain or uniform(stream) < share:
            point[i] += reach * normal(stream)


@helper
def place_restart(board: Board, run: int, nearby: float, point: Floats) -> None:
    """Near the best point with the chance `nearby`, and otherwise anywhere."""
    stream, dim, cells = board.streams[run], board.status[run].dim, board.cells[run]
    if uniform(stream) >= nearby:
        return draw_point(stream, point, dim)
    copy_point(board.best_points[run], point, dim)
    if board.status[run].has_integers and uniform(stream) < 0.7:  # a level or two further
        share = dim ** -uniform(stream)
        for i in range(dim):
            if uniform(stream) < share:
                step = normal(stream)
                point[i] += math.copysign(1 + int(abs(step)), step) * cells[i]
    else:
        kick(stream, point, dim)
    for i in range(dim):
        point[i] = min(max(point[i], -1.0), 1.0)
