"""Row-sparse gradients, pooled lookups and compressed matrices."""

import numpy as np
import scipy.sparse
import torch
from torch.nn.functional import embedding_bag

import tensormove as tm

from .case import Contest, as_torch, case, generator, random

HEIGHT = 1_000_000
SUMS = 1e-4


def ids(count, spread="Zipf", height=HEIGHT):
    rng = generator()
    if spread == "uniform":
        return as_torch(rng.integers(0, height, count))
    ranks = rng.zipf(1.1, count) if spread == "Zipf" else np.ones(count, np.int64)
    # Popular ids are scattered over the table.
    return as_torch(ranks % height * 7919 % height)


def sort_and_bag(rows, value, sources=None):
    ordered, order = rows.sort(stable=True)
    unique, counts = ordered.unique_consecutive(return_counts=True)
    order = order if sources is None else sources[order]
    return unique, embedding_bag(order, value, counts.cumsum(0) - counts, mode="sum")


def extremes(name, operators):
    """Registers a builder for other spreads of ids, and other widths."""

    def register(build):
        for spread, width in [
            ("uniform", 64),
            ("same", 64),
            ("Zipf", 1),
            ("uniform", 8),
            ("Zipf", 1024),
        ]:
            count = 200_000 if width < 1024 else 20_000
            title = f"{name} {count // 1000}k {spread} x {width}"
            case("sparse extremes", title, operators, count=count, spread=spread, width=width)(
                build
            )
        return build

    return register


@extremes("merge", "merge_rows")
@case(
    "sparse extremes",
    "merge 200k uniform of height 2**40",
    "merge_rows",
    count=200_000,
    spread="uniform",
    height=2**40,
)
@case("sparse", "merge 200k Zipf rows x 64", "merge_rows", count=200_000)
@case("sparse", "merge 40k Zipf rows x 64", "merge_rows", count=40_000)
def merge(count, spread="Zipf", width=64, height=HEIGHT):
    rows, value = ids(count, spread, height), as_torch(random((count, width)))
    x = tm.SelectedRows(rows, value, height)

    def coalesce():
        merged = torch.sparse_coo_tensor(
            rows[None], value, x.shape, check_invariants=False
        ).coalesce()
        return merged.indices()[0], merged.values()

    peers = {"sort + embedding_bag": lambda: sort_and_bag(rows, value), "coalesce": coalesce}
    traffic = value.nbytes + tm.merge_rows(x).value.nbytes
    return Contest(lambda: tm.merge_rows(x), peers, tolerance=SUMS, traffic=traffic)


@extremes("add", "add_to scatter_to")
@case("sparse", "add 200k Zipf rows into 1M x 64", "add_to scatter_to", count=200_000)
def add_rows(count, spread="Zipf", width=64):
    height = min(HEIGHT, 64 * HEIGHT // width)
    rows, value = ids(count, spread, height), as_torch(random((count, width)))
    x, table = tm.SelectedRows(rows, value, height), as_torch(random((height, width)))
    peers = {"index_add_": lambda: table.index_add_(0, rows, value)}
    traffic = value.nbytes + 2 * tm.merge_rows(x).value.nbytes
    return Contest(lambda: tm.add_to(table, x), peers, table.zero_, SUMS, traffic=traffic)


def histories(count, spread, height):
    lengths = generator().integers(1, 80, count // 40)
    return tm.LoDTensor(ids(lengths.sum(), spread, height), lengths)


@extremes("lookup", "lookup")
@case("sparse", "lookup 1,024 sequences", "lookup", count=1024 * 40)
def lookup(count, spread="Zipf", width=64):
    height = min(HEIGHT, 64 * HEIGHT // width)
    bags, table = histories(count, spread, height), as_torch(random((height, width)))
    data, offsets = bags.data, bags.offsets
    peers = {
        "embedding_bag": lambda: embedding_bag(
            data, table, offsets, mode="sum", include_last_offset=True
        )
    }
    traffic = (len(data) + len(bags)) * table[0].nbytes
    return Contest(lambda: tm.lookup(table, bags), peers, tolerance=SUMS, traffic=traffic)


@case("sparse", "lookup_grad 1,024 sequences", "lookup_grad")
def lookup_grad():
    bags, grad = histories(1024 * 40, "Zipf", HEIGHT), as_torch(random((1024, 64)))
    data, lengths = bags.data, bags.lengths
    peers = {
        "sort + embedding_bag": lambda: sort_and_bag(data, grad, torch.repeat_interleave(lengths))
    }
    traffic = (len(data) + len(data.unique())) * grad[0].nbytes
    return Contest(
        lambda: tm.lookup_grad(grad, bags, HEIGHT), peers, tolerance=SUMS, traffic=traffic
    )


def csr():
    matrix = scipy.sparse.random_array(
        (100_000, 50_000), density=0.001, format="csr", dtype="f4", rng=0
    )
    return matrix, tm.wrap(matrix), generator().integers(0, 100_000, 512)


@case("sparse", "512 rows of a CSR matrix", "take")
def csr_rows():
    matrix, ours, index = csr()
    return Contest(lambda: tm.take(ours, index), {"SciPy": lambda: matrix[index]})


@case("sparse", "512 rows of a CSR matrix, densified", "take to_dense")
def csr_rows_densified():
    matrix, ours, index = csr()
    return Contest(
        lambda: tm.to_dense(tm.take(ours, index)),
        {"SciPy": lambda: matrix[index].toarray()},
        traffic=len(index) * matrix.shape[1] * matrix.dtype.itemsize,
    )


@case("sparse", "CSR to CSC", "to_sparse")
def csr_to_csc():
    matrix, ours, _ = csr()
    return Contest(lambda: ours.to_format("csc"), {"SciPy": matrix.tocsc})


@case("extra", "dense 2000 x 2000 to CSR", "to_sparse")
def dense_to_csr():
    dense = random((2000, 2000))
    dense[dense < 0.95] = 0
    tensor = as_torch(dense)
    peers = {
        "SciPy": lambda: scipy.sparse.csr_array(dense),
        "to_sparse_csr": lambda: tm.wrap(tensor.to_sparse_csr()),
    }
    return Contest(lambda: tm.to_sparse(dense), peers)
