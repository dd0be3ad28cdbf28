"""Permutations of about 200 MB, against a plain streaming copy of the same bytes."""

import tensormove as tm

from .case import Contest, case, random

PERMUTATIONS = [
    ((7264, 7264), (1, 0)),
    ((7001, 7211), (1, 0)),
    ((8192, 6144), (1, 0)),
    ((43409, 1217), (1, 0)),
    ((1216, 43408), (1, 0)),
    ((368, 384, 384), (1, 0, 2)),
    ((384, 355, 384), (0, 2, 1)),
    ((371, 367, 373), (2, 1, 0)),
    ((59, 2320, 384), (2, 0, 1)),
    ((80, 96, 75, 96), (2, 1, 0, 3)),
    ((96, 75, 96, 80), (1, 3, 0, 2)),
    ((83, 85, 87, 81), (3, 2, 1, 0)),
    ((256, 64, 56, 56), (0, 2, 3, 1)),
    ((32, 48, 28, 28, 48), (1, 3, 2, 0, 4)),
    ((48, 28, 28, 48, 28), (4, 3, 2, 1, 0)),
    ((35, 33, 37, 31, 39), (2, 0, 4, 1, 3)),
    ((15, 15, 32, 15, 32, 16), (4, 1, 0, 3, 2, 5)),
    ((32, 15, 15, 15, 15, 32), (5, 4, 3, 2, 1, 0)),
    ((19, 21, 17, 23, 19, 17), (3, 5, 0, 4, 2, 1)),
    ((19, 21, 17, 23, 19, 17), (2, 0, 4, 3, 1, 5)),
]


def against_copy(shape, axes):
    src = random(shape)
    view = src.transpose(axes)
    dst = random(view.shape, seed=1)
    flat_dst, flat_src = dst.reshape(-1), src.reshape(-1)
    peers = {"streaming copy": lambda: tm.copy_to(flat_dst, flat_src)}
    return Contest(lambda: tm.copy_to(dst, view), peers, peers_agree=False)


def permutation_name(shape, axes):
    return f"{'x'.join(map(str, shape))} to {''.join(map(str, axes))}"


for shape, axes in PERMUTATIONS:
    case("permutations", permutation_name(shape, axes), "copy_to", shape=shape, axes=axes)(
        against_copy
    )
