"""What a framework's autograd needs of a call: no derivative dropped, and every write counted."""

from tensormove import frameworks
from tensormove.errors import GradientError

from ..core.views cimport PADDLE, TENSORMOVE, TORCH, framework_of
from .libtorch cimport bump_directly
from .roles cimport type_info


cdef object torch_adapter = None
cdef dict forward_ad_globals = None
cdef object OUTSIDE_DUAL_LEVEL = -1


cdef inline object torch():
    global torch_adapter
    if torch_adapter is None:
        torch_adapter = frameworks.adapter("torch")
    return torch_adapter


cdef int refuse_gradient(Call call) except -1:
    if torch().is_grad_enabled():
        raise call.error(
            GradientError,
            "it requires grad, and this operator would drop the gradient; "
            "call it under torch.no_grad(), or pass a detached tensor",
        )
    call.ignores_gradients = True
    return 0


cdef int refuse_tangent(Call call, object tensor) except -1:
    global forward_ad_globals
    if forward_ad_globals is None:
        forward_ad_globals = vars(torch().forward_ad)
    # Only inside `dual_level` can a tensor have one, and this is the quickest way to ask.
    call.has_no_tangents = forward_ad_globals["_current_level"] is OUTSIDE_DUAL_LEVEL
    if not call.has_no_tangents and torch().forward_ad.unpack_dual(tensor).tangent is not None:
        raise call.error(ValueError, "it has a forward-mode tangent, which would be dropped")
    return 0


cdef int mark_written(Call call, object value, const View* view) except -1:
    """Notes a destination whose framework must hear of the write, to guard its backward pass."""
    cdef int framework = framework_of(view.home)
    if framework == TENSORMOVE:
        value = value._source
        framework = type_info(value).framework
    if framework == TORCH:
        if call.torch_written is None:
            call.torch_written = []
        call.torch_written.append(value)
    elif framework == PADDLE:
        if call.paddle_written is None:
            call.paddle_written = []
        call.paddle_written.append(value)
    return 0


cdef int bump_versions(Call call) except -1:
    if call.torch_written is not None and not bump_directly(call.torch_written):
        torch().bump_versions(call.torch_written)
    if call.paddle_written is not None:
        frameworks.adapter("paddle").bump_versions(call.paddle_written)
    return 0
