from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.matrices cimport Matrices
from ..core.moves cimport OPERANDS, Axis, Move

cdef enum:
    # A worker's scratch is two tiles. The largest panel is 576 rows of up to 96 bytes.
    TILE_NBYTES = 60 << 10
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

# A stack of matrices, cut into blocks that are taken downwards, and each block into panels.
cdef struct BlockPlan:
    Matrices stack
    int64_t item_nbytes
    int64_t block_height, block_width, blocks_down, blocks_across
    # In columns. The panel that starts `lookahead` further on is prefetched.
    int64_t panel_width, lookahead
    # Bytes between the tile's columns.
    int64_t pitch
    # Streaming stores need whole cache lines. Where all columns start alike within a line, the
    # first block is `lift` rows short; elsewhere each block reads `overlap` further rows.
    int64_t lift, overlap
    # Neighbouring columns are also neighbours in the destination.
    bint columns_adjoin
    bint streams, starts_alike, copies_columns
    # A panel can be transposed straight into a destination that is cached.
    bint needs_no_tile
    bint has_vector_items, splits_channels, merges_channels

cdef int choose_walk(Call call, Move* move, bint streams) except -1
