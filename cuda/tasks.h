// What the host tells the kernels. pyx/gpu/structs.pxd declares the same structs for Cython.
#pragma once

#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long uint64_t;
#else
#include <stdint.h>
#endif

enum {
  THREADS = 256,
  // A unit is what one thread moves at a time: at most this many bytes of each operand.
  UNIT_NBYTES = 16,
  UNITS_A_PASS = 4 * THREADS,
  // Kernel parameters may take 4 kB.
  INLINED_NBYTES = 4064,
  TILE_NBYTES = 16 << 10,
  LONGEST_TILE_SIDE = 1024,
  // Bounds the padding between a tile's columns.
  WIDEST_TILE_NBYTES = 4096,
  // As BLOCK in pyx/plan/reductions.pyx, so that long sums have the CPU's bits.
  SUM_BLOCK = 1024,
  KEYS_A_BLOCK = 8 * THREADS,
  DIGIT_BITS = 8,
};

// What a task's axes are repeated over.
enum { ONCE, SINGLE_ROWS, SEGMENTS, FILL, TILES, SUMS };

// For n < 2^63, n / value is (the high word of n * multiplier, plus n) >> shift.
typedef struct {
  int64_t value;
  uint64_t multiplier;
  int64_t shift;
} Divisor;

typedef struct {
  Divisor extent;
  int64_t byte_strides[4];
} TaskAxis;

// The address of an int64 table on the GPU; or, if odd, one more than its offset in the parcel.
typedef uint64_t TableRef;

// As Side in pyx/core/moves.pxd. If `bound` is not 0, the index may hold anything.
typedef struct {
  TableRef index;
  int64_t byte_stride, byte_step, bound;
} TaskSide;

// One move. Its axes follow it, and then the Rows, Tiles or Sums that its form needs.
typedef struct __attribute__((aligned(16))) {
  // For an operand that is one number on the host: a whole unit of it.
  uint8_t constants[3][UNIT_NBYTES];
  char* data[4];
  // Set to {1, the value} if a narrowed integer does not fit; or null.
  int64_t* misfit;
  int64_t units;
  // The first axis counts units of `run` elements, which make up `length`.
  int64_t length;
  uint8_t run, passes, form, ndim;
  // Bytes in an element of each operand; 0 for one that is absent.
  uint8_t sizes[4];
  uint8_t dtypes[4], flags[4];
  uint8_t action, work, constant_operands, rehearses;
} Task;

typedef struct {
  TaskSide sides[4];
  TableRef offsets;
  int64_t count, width, right_aligned;
} Rows;

// A stack of matrices. The task's axes are the rows', the columns', and then the stack's.
typedef struct {
  int64_t height, width;
  Divisor across, down;
  int32_t row_ndim, column_ndim;
  // Of a tile's sides, and of the elements in a unit as it is loaded and as it is stored.
  int32_t height_log2, width_log2, load_log2, store_log2;
} Tiles;

// The task's transform takes a sum to the destination; its axes are those of the summed rows.
typedef struct {
  TaskSide source, destination;
  TableRef offsets, divisors;
  int64_t count, source_count, row_units;
  // Two rows of units for each SUM_BLOCK of the source.
  char* partials;
  int32_t source_dtype, source_flags;
} Sums;

// Blocks up to `block_end` run the task at `offset` in the parcel.
typedef struct {
  int64_t block_end, offset, nbytes;
} Entry;

// A parcel holds tasks, their tables and entries. A small one travels in the parameters.
typedef struct __attribute__((aligned(16))) {
  const char* parcel;
  int64_t entries_offset, entry_count, unused;
  char inlined[INLINED_NBYTES];
} Launch;

// The parameters of every kernel in indices.cu, which says what each uses.
typedef struct {
  const int64_t *keys, *members;
  int64_t *new_keys, *new_members, *counts, *totals, *answer;
  int64_t count, bound, shift;
} IndexJob;
