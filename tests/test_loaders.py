"""PyTorch's data loaders."""

import copy
import functools
import multiprocessing
import os
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset

import tensormove as tm
from tensormove.torch import collate

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

SAMPLES = [{"ids": [n] * n, "tags": [[n]] * (n % 2), "y": n / 2, "name": str(n)} for n in range(7)]
COLLATE = functools.partial(collate, pad={"ids": -1}, ragged=["tags"])


def as_lists(batch):
    ids, tags, y, names = batch.values()
    assert all(map(torch.is_tensor, (ids.data, ids.lengths, tags.data, *tags.lod, y)))
    return ids.data.tolist(), ids.lengths.tolist(), tags.tolist(), y.tolist(), names


def expected_batches():
    return [as_lists(COLLATE(SAMPLES[at : at + 2])) for at in range(0, len(SAMPLES), 2)]


def test_collate_gives_torch_results():
    assert expected_batches()[0] == ([[-1], [1]], [0, 1], [[], [[1]]], [0, 0.5], ["0", "1"])


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_persistent_workers_give_the_same_batches_each_epoch(context):
    # The parent has used its threads, which a forked child does not inherit.
    tm.assign(torch.ones(1 << 22))
    loader = DataLoader(
        SAMPLES,
        2,
        num_workers=2,
        collate_fn=COLLATE,
        multiprocessing_context=context,
        persistent_workers=True,
    )
    first = list(loader)
    for _ in tm.prefetch(loader):
        break
    second = list(tm.prefetch(loader))
    assert list(map(as_lists, first)) == list(map(as_lists, second)) == expected_batches()


def collate_and_keep(samples, kept=[]):  # noqa: B006 - the worker's own list
    """Marks the worker's previous batch, which the parent sees if it has the same memory."""
    for batch in kept:
        batch.data[0, 0] = -7
    kept.append(collate(samples, pad={(): 0}))
    return kept[-1]


def test_a_large_batch_reaches_the_parent_without_a_copy():
    loader = DataLoader([[1] * 50_000] * 2, 1, num_workers=1, collate_fn=collate_and_keep)
    first, second = loader
    assert first.data[0, :2].tolist() == [-7, 1] and second.data[0, :2].tolist() == [1, 1]


def results_of_every_form(samples):
    ragged = tm.pack(samples, framework="torch")
    turned = tm.assign(torch.arange(6).view(2, 3), dtype="bfloat16", casting="unsafe").t_()
    learnt = tm.assign(torch.ones(1)).requires_grad_()
    others = [tm.assign(torch.tensor(True)), tm.assign(torch.ones(0, 2)), torch.ones(1)]
    return [copy.copy(ragged), copy.deepcopy(ragged)], [turned, turned, learnt, *others]


def test_small_results_take_the_pipe_and_arrive_as_they_were():
    loader = DataLoader([[1], [2, 3]], 2, num_workers=1, collate_fn=results_of_every_form)
    ((batches, tensors),) = loader
    assert [batch.tolist() for batch in batches] == [[[1], [2, 3]]] * 2
    torch.testing.assert_close(tensors, results_of_every_form([[1]])[1], rtol=0, atol=0)
    assert tensors[0] is tensors[1] and tensors[2].requires_grad
    assert not tensors[0].is_shared() and tensors[-1].is_shared()


def test_the_pinning_thread_pins_every_array(monkeypatch):
    """With a stand-in for the accelerator, without which a loader pins nothing."""
    pinned = []
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 0)
    monkeypatch.setattr(torch.accelerator, "set_device_index", lambda index: None)
    monkeypatch.setattr(
        torch.Tensor, "pin_memory", lambda x: pinned.append(x.clone()) or pinned[-1]
    )
    batches = list(DataLoader(SAMPLES, 2, num_workers=1, collate_fn=COLLATE, pin_memory=True))
    assert list(map(as_lists, batches)) == expected_batches()
    for batch in batches:
        arrays = [batch["ids"].data, batch["ids"].lengths, *batch["tags"].lod, batch["y"]]
        assert set(map(id, arrays)) <= set(map(id, pinned))


def test_a_workers_error_names_the_sample():
    batches = iter(DataLoader(SAMPLES[:3], 2, num_workers=1, collate_fn=collate))
    with pytest.raises(ValueError, match=r"collate: samples\[1\]\['ids'\]"):
        next(batches)
    # Reaching the end stops the worker, which the garbage collector would take seconds to do.
    assert [batch["name"] for batch in batches] == [["2"]]


def private_bytes():
    status = Path("/proc/self/smaps_rollup").read_text()
    return 1024 * int(re.search(r"Anonymous:\s+(\d+)", status)[1])


class Corpora(Dataset):
    """An item reads a hundredth of each corpus, and tells what the worker's memory has come to."""

    def __init__(self, corpora):
        self.corpora = corpora

    def __len__(self):
        return 100

    def __getitem__(self, at):
        sums = []
        for corpus in self.corpora:
            taken = tm.take(corpus, np.arange(at, len(corpus), 100), framework="numpy")
            sums.append(int(taken.data.sum()) + len(corpus[at]))
        return sums, private_bytes()


@pytest.mark.measures_memory
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_read_a_shared_corpus_without_copying_it(context):
    data = np.ones(8_000_000, "i8")
    corpora = [
        tm.LoDTensor(each, np.full(200_000, 40)).share_memory()
        for each in (data, torch.from_numpy(data.copy()))
    ]
    loader = DataLoader(
        Corpora(corpora),
        None,
        num_workers=1,
        multiprocessing_context=context,
        persistent_workers=True,
    )
    sums, memory = zip(*loader, strict=True)
    assert list(sums) == [[80_040] * 2] * 100
    assert memory[-1] - memory[0] < data.nbytes // 16
    for corpus in corpora:
        tm.copy_to(corpus.data, 2)
    assert next(iter(loader))[0] == [160_040] * 2


def write_sevens(*values):
    tm.copy_to(list(values), 7)


def test_a_spawned_process_writes_to_views_of_shared_arrays():
    corpus = tm.LoDTensor(np.zeros((1 << 18, 2)), [1, 2, (1 << 18) - 3]).share_memory()
    tensor = tm.Tensor(np.zeros(4)).share_memory()
    process = multiprocessing.get_context("spawn").Process(
        target=write_sevens, args=(corpus[1:2], tensor[::-2])
    )
    process.start()
    process.join()
    assert corpus.data[:4].tolist() == [[0, 0], [7, 7], [7, 7], [0, 0]]
    assert tensor.numpy().tolist() == [0, 7, 0, 7]
    # Any other pickle holds the data itself.
    copied = pickle.loads(pickle.dumps(corpus))
    assert not np.shares_memory(copied.data, corpus.data) and copied.data[1, 0] == 7


def test_a_shared_array_closes_its_descriptors():
    before = set(os.listdir("/proc/self/fd"))
    tm.Tensor(np.zeros(1 << 18)).share_memory()
    assert set(os.listdir("/proc/self/fd")) <= before
