"""Seven threads call operators while an eighth changes their lists and index arrays."""

import contextlib
import os
import signal
import sys
import threading
import time

import numpy as np

import tensormove as tm


def race(seconds, forks=True):
    """Returns what went wrong. A call may be refused, but an answer must be right."""
    table, index = np.ones((1000, 64), "f4"), np.zeros(20_000, np.int64)
    offsets = np.arange(0, 20_001, 20)
    ids, rows = tm.LoDTensor(index, offsets=offsets), tm.SelectedRows(index, np.ones(20_000), 1000)
    matrix = tm.SparseMatrix([0, 20_000], index, None, (1, 1000))
    items, tokens, tree = [table[0]] * 50, [[1] * 9] * 50, {"a": table[0]}
    step = tm.bind(tm.copy_to, [np.zeros(64, "f4") for _ in items], list(items))
    checks = [
        lambda: tm.stack(items).all(),
        lambda: all(leaf.all() for leaf in tm.assign([items, tree])[0]),
        lambda: tm.pad(tokens, 1).data.all(),
        lambda: tm.take(table, index).all(),
        lambda: tm.lookup(table, ids).sum() == 64 * 20_000,
        lambda: tm.pad(ids, max_length=20).data.shape == (1000, 20),
        lambda: tm.to_dense(rows).sum() == 20_000,
        lambda: tm.to_dense(matrix).sum() == 20_000,
        lambda: tm.scatter_to(np.zeros(1000), index, 1, mode="add").sum() == 20_000,
        lambda: matrix.to_format("csc").nnz == 20_000,
        lambda: all(leaf.all() for leaf in step()),
    ]
    deadline, faults = time.monotonic() + seconds, []

    def check_all():
        for check in checks:
            with contextlib.suppress(TypeError, ValueError, IndexError):
                if not check():
                    faults.append(check.__code__.co_firstlineno)

    def meddle():
        for value in (2**40, 999, -1, 5):
            index[::97], offsets[500] = value, value
        offsets[500] = 10_000
        items[:] = [np.ones(64, "f4") for _ in range(len(items) % 50 + 1)]
        tokens[:] = [[1] * len(items) for _ in items]
        tree[len(tree) % 9] = tree.pop(len(tree) % 9, table[1])

    def repeat(work):
        try:
            while time.monotonic() < deadline:
                work()
        except Exception as error:
            faults.append(repr(error))

    def fork():
        if os.fork() == 0:
            signal.alarm(60)
            check_all()
            os._exit(len(faults) > 0)
        if status := os.wait()[1]:
            faults.append(f"a child ended with status {status}")

    threads = [threading.Thread(target=repeat, args=[work]) for work in [meddle, *[check_all] * 7]]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    for thread in threads:
        thread.start()
    if forks:
        repeat(fork)
    for thread in threads:
        thread.join()
    sys.setswitchinterval(interval)
    return faults
