"""`copy_to`, `add_to` and `lerp_to`."""

from ..core.call cimport Call, begin_on
from ..core.moves cimport ADD, ASSIGN, LERP
from ..plan.running cimport run_moves
from ..read.trees cimport listed
from .pairs cimport Pairing, Request, check_pairs, lower_pairs, pair_up, read_pairs, read_request


cdef object apply(Call call, int action, dst, src, scale, shift, casting):
    cdef Request request
    cdef Pairing pairing
    read_request(call, &request, action, scale, shift, casting)
    dst = listed(dst)
    pair_up(call, &pairing, dst, listed(src))
    read_pairs(call, &pairing)
    check_pairs(call, &pairing, &request)
    lower_pairs(call, &pairing, &request)
    run_moves(call)
    return dst


def copy_to(dst, src, *, scale=None, shift=None, casting="same_kind", stream=None, validate=True):
    """Sets `dst = src * scale + shift`, leaf by leaf, and returns `dst`."""
    return apply(begin_on("copy_to", stream, validate), ASSIGN, dst, src, scale, shift, casting)


def add_to(dst, src, *, scale=None, casting="same_kind", stream=None, validate=True):
    """Does `dst += src * scale`, leaf by leaf, and returns `dst`."""
    return apply(begin_on("add_to", stream, validate), ADD, dst, src, scale, None, casting)


def lerp_to(dst, src, weight, *, casting="same_kind", stream=None):
    """Does `dst += weight * (src - dst)` and returns `dst`. Integer and bool leaves are copied."""
    return apply(begin_on("lerp_to", stream), LERP, dst, src, weight, None, casting)
