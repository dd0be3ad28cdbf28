"""Plans the moves that go through a tile of shared memory."""

from libc.stdint cimport int64_t

from ..core.integers cimport ceil_divide, trailing_zeros
from ..core.matrices cimport Matrices, find_matrices
from ..core.moves cimport DST, SCALE, SHIFT, SRC, Axis
from .parcels cimport CONVERT_TILES, COPY_TILES, pack_task
from .structs cimport LONGEST_TILE_SIDE, TILES, TILE_NBYTES, UNIT_NBYTES, WIDEST_TILE_NBYTES, Tiles
from .tasks cimport add_axes, divisor, form_of, nbytes_with


cdef enum:
    # With a shorter side or a smaller matrix, the caches serve a direct move as well as a tile.
    SHORTEST_SIDE = 4
    SMALLEST_MATRIX_NBYTES = 4096
    # Units below this leave too few bytes on their way, so they stay this long when misaligned.
    SHORTEST_UNIT = 4


cdef int64_t all_strides(const Axis* axes, int count, int operand) noexcept:
    cdef int64_t strides = 0
    cdef int axis
    for axis in range(count):
        strides |= axes[axis].byte_strides[operand]
    return strides


cdef int run_log2(int64_t longest, int64_t size, int64_t addresses) noexcept:
    """The longest run that is one aligned word, given every address and stride ORed together."""
    while longest * size > SHORTEST_UNIT and longest > 1 and addresses % (longest * size):
        longest //= 2
    return trailing_zeros(longest)


cdef void shape_tiles(Tiles* tiles, int64_t size) noexcept:
    """As square as the matrix allows."""
    cdef int64_t height = 1, width = 1
    cdef int64_t tallest = min(tiles.height, <int64_t>LONGEST_TILE_SIDE)
    cdef int64_t widest = min(tiles.width, <int64_t>LONGEST_TILE_SIDE, WIDEST_TILE_NBYTES // size)
    while height * width * size < TILE_NBYTES and (height < tallest or width < widest):
        if height < tallest and (height <= width or width >= widest):
            height *= 2
        else:
            width *= 2
    tiles.height_log2, tiles.width_log2 = trailing_zeros(height), trailing_zeros(width)
    tiles.down = divisor(ceil_divide(tiles.height, height))
    tiles.across = divisor(ceil_divide(tiles.width, width))


cdef bint pack_tiles(Call call, Parcel* parcel, Draft* draft, const Move* move) except -1:
    """Packs a described strided move as tiles, if that pays."""
    cdef const Axis* row = move.axes
    cdef int64_t size = draft.task.sizes[SRC], run = draft.task.run
    cdef Matrices stack
    # A short run that is contiguous on both sides is copied as one element.
    cdef bint merges_row = (
        move.transform.bitwise
        and row.byte_strides[SRC] == row.byte_strides[DST] == size
        and row.extent * size <= UNIT_NBYTES
        and UNIT_NBYTES % (row.extent * size) == 0
    )
    if (
        move.ndim < 2 + merges_row
        or all_strides(row, move.ndim, SCALE) | all_strides(row, move.ndim, SHIFT)
        or not find_matrices(call, &stack, move, merges_row)
    ):
        return False
    size *= stack.item_length
    if min(stack.height, stack.width) < SHORTEST_SIDE or (
        stack.height * stack.width * size < SMALLEST_MATRIX_NBYTES
    ):
        return False
    if merges_row:
        draft.task.sizes[DST] = draft.task.sizes[SRC] = size
        run = UNIT_NBYTES // size
    draft.task.form = TILES
    add_axes(draft, stack.row_axes, stack.row_ndim)
    add_axes(draft, stack.column_axes, stack.column_ndim)
    add_axes(draft, stack.outer_axes, stack.outer_ndim)

    cdef Tiles* tiles = <Tiles*>form_of(draft)
    tiles.height, tiles.width = stack.height, stack.width
    tiles.row_ndim, tiles.column_ndim = stack.row_ndim, stack.column_ndim
    shape_tiles(tiles, size)
    tiles.load_log2 = run_log2(
        min(UNIT_NBYTES // size, 1 << tiles.width_log2) if stack.column_stride == size else 1,
        size,
        <int64_t>move.data[SRC]
        | all_strides(stack.row_axes, stack.row_ndim, SRC)
        | all_strides(stack.outer_axes, stack.outer_ndim, SRC),
    )
    tiles.store_log2 = run_log2(
        min(run, 1 << tiles.height_log2),
        draft.task.sizes[DST],
        <int64_t>move.data[DST]
        | all_strides(stack.column_axes, stack.column_ndim, DST)
        | all_strides(stack.outer_axes, stack.outer_ndim, DST),
    )
    cdef int64_t matrices = move.size // (stack.height * stack.width * stack.item_length)
    pack_task(
        call, parcel, COPY_TILES if move.transform.bitwise else CONVERT_TILES,
        matrices * tiles.down.value * tiles.across.value, &draft.task,
        nbytes_with(draft, sizeof(Tiles)),
    )
    return True
