from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.matrices cimport Matrices
from ..core.moves cimport OPERANDS, Axis, Move

cdef enum:
    # A worker's scratch is two tiles, which with the source's lines must stay in its L2 cache.
    LARGEST_BLOCK = 128 << 10
    TILE_NBYTES = LARGEST_BLOCK + 1024
    MAX_BLOCK_HEIGHT = 1152

# Groups of short rows, each up to a tile of elements.
cdef struct TablePlan:
    # Where a group's pieces lie; NULL for an operand in which its elements are evenly spaced.
    const int64_t* byte_offsets[OPERANDS]
    # Elements in a piece: a row if that is contiguous, else one.
    int64_t piece_lengths[OPERANDS]
    # The groups. The last along the first axis may be short.
    Axis* outer_axes
    int outer_ndim
    int64_t group_size, last_size

# A stack of matrices, cut into blocks.
cdef struct BlockPlan:
    Matrices stack
    int64_t item_nbytes
    int64_t block_height, block_width, blocks_down, blocks_across
    # Bytes between the tile's columns.
    int64_t pitch
    # Streaming stores need whole cache lines. Where all columns start alike within a line, the
    # first block is `lift` rows short; elsewhere each block reads `overlap` further rows.
    int64_t lift, overlap
    # Neighbouring columns are also neighbours in the destination.
    bint columns_adjoin
    # The next strip is prefetched a row at a time, not a column at a time. That measured faster
    # for thick blocks without an overlap, and slower for the others.
    bint prefetches_by_row
    bint has_vector_items, splits_channels, merges_channels

cdef int choose_walk(Call call, Move* move, bint streams) except -1
