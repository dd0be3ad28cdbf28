"""`bind`: an in-place operator over leaves that are paired and checked once."""

import functools

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..core.call cimport Call, begin, begin_on, hold, locate, own_axes, scratch
from ..core.moves cimport ADD, ASSIGN, LERP, SCALE, SHIFT, Move
from ..core.views cimport WEAK, View, same_view
from ..plan.options cimport Options, read_options
from ..plan.running cimport run_moves
from ..read.arrays cimport still_shows
from ..read.leaves cimport has_data
from ..read.roles cimport DENSE
from ..read.trees cimport listed
from .pairs cimport (
    Pair,
    Pairing,
    Request,
    check_pairs,
    has_array_operand,
    lower_pairs,
    pair_up,
    read_pairs,
    read_request,
)

from . import inplace, scattering


cdef inline bint is_unchanged(const Pair* now, const Pair* before) noexcept:
    if not has_data(&now.dst):
        return True
    return (
        now.dst.role == DENSE == now.src.role == before.dst.role == before.src.role
        and now.dst.view.flags == before.dst.view.flags
        and same_view(&now.dst.view, &before.dst.view)
        and (now.src.view.flags & WEAK or same_view(&now.src.view, &before.src.view))
    )


cdef inline bint is_repeatable(const Pair* pair) noexcept:
    """Whether a pair's move reads its source where it lies, so that it holds for any values."""
    return not has_data(&pair.dst) or not (
        pair.is_staged or pair.src.view.flags & WEAK or pair.src.view.size < pair.dst.view.size
    )


cdef inline bint is_usual(const Request* request) noexcept:
    """The two ends of an interpolation lower to other moves than the weights between them."""
    return request.action != LERP or (<double*>request.weight.data)[0] not in (0, 1)


cdef class Binding:
    """The leaves, and how they were when they were last checked."""

    cdef object dst, src
    cdef dict options
    cdef int action
    # Each call here owns the memory of the fields that follow it.
    cdef Call paired
    cdef Pairing pairing
    cdef Call checked
    cdef const Pair* checked_pairs
    # The options that they were checked with; -1 if those held arrays, which may change.
    cdef int64_t checked_options
    # Holds the moves of a step over those same leaves; or None.
    cdef Call lowered

    cdef int check(self, Call call, Pairing* pairing, const Request* request) except -1:
        cdef int64_t count = pairing.tree.leaf_count, index
        check_pairs(call, pairing, request)
        cdef Call checked = begin(call.operator)
        cdef Pair* pairs = <Pair*>scratch(checked, count * sizeof(Pair))
        for index in range(count):
            pairs[index] = pairing.pairs[index]
            if has_data(&pairs[index].dst):
                own_axes(checked, &pairs[index].dst.view, 1)
                own_axes(checked, &pairs[index].src.view, 1)
        self.checked_pairs = pairs
        self.checked_options = options_word(&request.options)
        self.checked, self.lowered = checked, None
        return 0

    cdef bint reuse_verdicts(self, Pairing* pairing, const Options* options) noexcept:
        cdef int64_t index
        if self.checked_options < 0 or self.checked_options != options_word(options):
            return False
        for index in range(pairing.tree.leaf_count):
            if not is_unchanged(&pairing.pairs[index], &self.checked_pairs[index]):
                return False
            pairing.pairs[index].is_skipped = self.checked_pairs[index].is_skipped
            pairing.pairs[index].is_staged = self.checked_pairs[index].is_staged
        pairing.stages_scale = pairing.stages_shift = False
        return True

    cdef int keep_moves(self, const Pairing* pairing, Request* request) except -1:
        cdef int64_t index
        for index in range(pairing.tree.leaf_count):
            if not is_repeatable(&pairing.pairs[index]):
                return 0
        cdef Call checked = self.checked, lowered = begin(self.paired.operator)
        lowered.unsafe = request.options.word & 1
        lower_pairs(lowered, pairing, request)
        if self.checked is checked:
            self.lowered = lowered
        return 0

    cdef bint repeat_moves(self, Call call, const Request* request) except -1:
        """Gives the call the moves that were kept, if they still hold."""
        cdef Call lowered = self.lowered
        cdef const Pair* pairs = self.checked_pairs
        cdef const Pair* pair
        cdef int64_t index
        if lowered is None or self.checked_options != options_word(&request.options):
            return False
        # Another thread may replace them meanwhile.
        hold(call, lowered)
        hold(call, self.checked)
        for index in range(self.pairing.tree.leaf_count):
            pair = &pairs[index]
            if not has_data(&pair.dst):
                continue
            locate(call, "dst", pair.dst.place)
            if not still_shows(call, <object>pair.dst.value, &pair.dst.view):
                return False
            call.argument = "src"
            if not still_shows(call, <object>self.pairing.sources[index], &pair.src.view):
                return False
        call.moves = <Move*>scratch(call, lowered.move_count * sizeof(Move))
        call.move_count = call.move_capacity = lowered.move_count
        memcpy(call.moves, lowered.moves, lowered.move_count * sizeof(Move))
        cdef const View* scale = &request.options.scale_view
        for index in range(call.move_count):
            if call.moves[index].transform.has_scale:
                call.moves[index].data[SCALE] = (
                    request.weight.data if request.action == LERP else scale.data
                )
            if call.moves[index].transform.has_shift:
                call.moves[index].data[SHIFT] = request.options.shift_view.data
        call.writes_in_place, call.torch_written = True, lowered.torch_written
        return True

    cdef object step(self, scale, shift, casting, stream, bint validate):
        cdef Call call = begin_on(self.paired.operator, stream, validate)
        cdef Pairing pairing = self.pairing
        cdef Request request
        read_request(call, &request, self.action, scale, shift, casting)
        if not (is_usual(&request) and self.repeat_moves(call, &request)):
            read_pairs(call, &pairing)
            if not self.reuse_verdicts(&pairing, &request.options):
                self.check(call, &pairing, &request)
            elif self.lowered is None and call.gpu is None and is_usual(&request):
                self.keep_moves(&pairing, &request)
            lower_pairs(call, &pairing, &request)
        run_moves(call)
        return self.dst

    def __reduce__(self):
        return rebind, (self.paired.operator, self.dst, self.src, self.options)

    def copy_to(self, *, scale=None, shift=None, casting="same_kind", stream=None, validate=True):
        return self.step(scale, shift, casting, stream, validate)

    def add_to(self, *, scale=None, casting="same_kind", stream=None, validate=True):
        return self.step(scale, None, casting, stream, validate)

    def lerp_to(self, weight, *, casting="same_kind", stream=None):
        return self.step(weight, None, casting, stream, True)


cdef int64_t options_word(const Options* options) noexcept:
    return -1 if has_array_operand(options) else options.word


cdef Binding new_binding(str operator, int action, dst, src, dict kwargs):
    cdef Binding binding = Binding.__new__(Binding)
    cdef Call call = begin(operator)
    cdef Request request
    binding.dst, binding.src, binding.options = dst, src, kwargs
    binding.action = request.action = action
    binding.paired = begin(operator)
    pair_up(binding.paired, &binding.pairing, dst, src)
    # Gradients are for each step to refuse, in the grad mode that it runs in.
    call.ignores_gradients = True
    casting = kwargs.get("casting", "same_kind")
    read_options(call, &request.options, casting, kwargs.get("scale"), kwargs.get("shift"))
    cdef Pairing pairing = binding.pairing
    read_pairs(call, &pairing)
    binding.check(call, &pairing, &request)
    return binding


ELEMENTWISE = {
    inplace.copy_to: ("copy_to", ASSIGN),
    inplace.add_to: ("add_to", ADD),
    inplace.lerp_to: ("lerp_to", LERP),
}


def rebind(str name, dst, src, dict options):
    operator, action = ELEMENTWISE[getattr(inplace, name)]
    return new_binding(operator, action, dst, src, options)


def bind(operator, /, *args, **kwargs):
    """`functools.partial` for the `*_to` operators, which checks `dst` and `src` once.

    Each step rechecks the leaves' addresses, layouts and dtypes, and follows any that changed.
    """
    if operator not in ELEMENTWISE and operator is not scattering.scatter_to:
        raise TypeError(f"bind: expected one of the *_to operators, got {operator!r}")
    arguments = [listed(argument) for argument in args]
    kwargs = {name: listed(argument) for name, argument in kwargs.items()}
    for position, name in enumerate(("dst", "src") if operator in ELEMENTWISE else ()):
        if len(arguments) == position and name in kwargs:
            arguments.append(kwargs.pop(name))
    if len(arguments) < 2 or operator not in ELEMENTWISE:
        return functools.partial(operator, *arguments, **kwargs)
    name, action = ELEMENTWISE[operator]
    binding = new_binding(name, action, arguments[0], arguments[1], kwargs)
    return functools.partial(getattr(binding, name), *arguments[2:], **kwargs)
