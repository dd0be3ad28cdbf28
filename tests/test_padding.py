"""`pack`, `pad`, `unpad` and steps."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence, pad_sequence

import tensormove as tm

from . import reference
from .support import (
    arrays,
    assert_same,
    assert_writes,
    dtypes,
    laid_out,
    nested_batches,
    row_shapes,
    sized_dtypes,
    values,
)

lengths = st.lists(st.sampled_from([0, 1, 2, 3, 7, 40]), min_size=1, max_size=6)
pad_options = st.fixed_dictionaries(
    {},
    optional={
        "length": st.sampled_from([40, 45]),
        "max_length": st.integers(0, 8),
        "multiple_of": st.sampled_from([3, 8]),
        "side": st.just("left"),
        "time_major": st.just(True),
    },
)


@st.composite
def sequence_lists(draw, dtype=sized_dtypes):
    dtype, step = draw(dtype), draw(row_shapes)
    made = [values((length, *step), dtype, seed) for seed, length in enumerate(draw(lengths))]
    return [draw(st.just(each) | laid_out(each)) for each in made]


@given(sequence_lists(dtypes))
def test_pack(engine, sequences):
    data, lengths = reference.pack(sequences)
    packed = tm.pack(sequences)
    assert_same(packed.data, data)
    assert packed.lengths.tolist() == lengths
    assert packed.positions().tolist() == [at for length in lengths for at in range(length)]


@given(st.data(), sequence_lists(), pad_options, st.booleans(), st.booleans())
def test_pad_and_unpad(engine, data, sequences, options, is_packed, converts):
    source = sequences
    if is_packed:
        source = tm.LoDTensor(
            data.draw(laid_out(np.concatenate(sequences))), list(map(len, sequences))
        )
    if converts:
        sequences = [each.astype("complex64") for each in sequences]
    dtype, step = sequences[0].dtype, sequences[0].shape[1:]
    value = data.draw(st.sampled_from([0, 7, values(step, dtype)]))
    expected, lengths, mask = reference.pad(sequences, value, **options)

    padded = tm.pad(source, value, dtype=dtype, **options)
    assert_same(padded.data, expected)
    assert padded.lengths.tolist() == lengths
    assert_same(padded.mask(), mask)
    out = data.draw(arrays(expected.shape, dtype))
    assert_writes(out, lambda: tm.pad(source, value, out=out, **options), expected)

    layout = {"side": padded.side, "time_major": padded.time_major}
    real_steps = np.concatenate(reference.unpad(expected, lengths, **layout))
    assert_same(padded.unpad().data, real_steps)
    assert_same(tm.unpad(data.draw(laid_out(expected)), lengths, **layout).data, real_steps)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("time_major", [False, True])
def test_pad_agrees_with_torch(side, time_major):
    sequences = [torch.randn(length, 3) for length in (2, 0, 5)]
    padded = tm.pad(sequences, -1.5, side=side, time_major=time_major)
    assert torch.equal(padded.data, pad_sequence(sequences, not time_major, -1.5, side))
    assert (padded.lengths.dtype, padded.mask().dtype) == (torch.int64, torch.bool)


def test_python_lists_are_sequences():
    assert_same(tm.pad([[1, 2], [], range(1)], -1).data, np.array([[1, 2], [-1, -1], [0, -1]]))
    assert_same(tm.pad([[1], [2.5, True]]).data, np.array([[1, 0], [2.5, 1]]))
    assert_same(tm.pad([[[1, 2]], []], [8, 9]).data, np.array([[[1, 2]], [[8, 9]]]))
    assert_same(tm.pad([[], np.ones((1, 2), "f4")]).data, np.float32([[[0, 0]], [[1, 1]]]))
    assert_same(tm.pack([[np.int8(1)], []]).data, np.int8([1]))
    for nested in ([[], [[1, 2], []], [[3]]], [[[[1]], []]], [[], []], []):
        assert tm.pack(nested).tolist() == nested
    deep = tm.pack([[np.ones((2, 3))], [], [np.ones((0, 3)), np.ones((1, 3))]])
    assert [level.tolist() for level in deep.lod] == [[0, 1, 1, 3], [0, 2, 2, 3]]
    assert tm.pack(list(deep)).tolist() == deep.tolist()
    assert tm.pad(deep).data.shape == (3, 2, 3)


def test_empty_batches(device):
    nothing = tm.LoDTensor(np.zeros(0, int), [0, 0])
    assert tm.pad(nothing, -1, length=2).data.tolist() == [[-1, -1]] * 2
    assert tm.pad([[], []], 0.5, length=1).data.tolist() == [[0.5]] * 2
    assert tm.pad(nothing[:0], length=3).data.shape == tm.pad([], length=3).data.shape == (0, 3)
    assert tm.pad(nothing).unpad().tolist() == [[], []]
    assert tm.from_steps(tm.to_steps(nothing), [0, 0]).tolist() == [[], []]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2**53 + 1, "i8"),
        (-128, "i1"),
        (2**64 - 1, "u8"),
        (-1.0, "i4"),
        (-np.inf, "f2"),
        (True, "?"),
    ],
)
def test_a_pad_value_that_fits_is_exact(device, value, dtype):
    assert tm.pad([np.zeros(0, dtype)], value, length=1).data.item() == value


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(-1, "u1"), (128, "i1"), (0.5, "i8"), (np.nan, "i8"), (-1e9, "f2"), (2, "?"), (1j, "f4"),
     (np.inf, "float8_e4m3fn"), ([300], "u1"), ("a", "f4")],
)  # fmt: skip
def test_a_pad_value_must_fit(value, dtype):
    with pytest.raises((TypeError, OverflowError), match="pad: value"):
        tm.pad([np.zeros((1, 1), dtype)], value, length=2)


@pytest.mark.parametrize(
    ("sequences", "options", "error", "message"),
    [
        ([[1], [1, 2, 3]], {"length": 2}, ValueError, r"x\[1\]: its length is 3, over length=2"),
        ([np.ones(1), np.ones((1, 2))], {}, ValueError, r"x\[1\]: expected shape \(-1,\)"),
        ([np.ones(1), np.ones(1, "f4")], {}, TypeError, r"x\[1\]: expected float64 .* dtype="),
        ([[1], 2], {}, ValueError, r"x\[1\]: expected a rank of at least 1"),
        ([[1], ["a"]], {}, TypeError, r"x\[1\]: unsupported dtype"),
        ([[1], [2**64]], {}, OverflowError, r"x\[1\]: .*64 bits"),
        ([[1], [2**63, -1]], {}, OverflowError, r"x\[1\]: .*64 bits"),
        (np.ones((2, 2)), {}, TypeError, "x: expected a lod_tensor"),
        ([[1]], {"side": "both"}, ValueError, "side"),
        ([[1]], {"multiple_of": 0}, ValueError, "multiple_of"),
        ([[1]], {"value": [1, 2]}, ValueError, "does not broadcast"),
    ],
)
def test_pad_names_what_is_wrong(sequences, options, error, message):
    with pytest.raises(error, match=f"pad: .*{message}"):
        tm.pad(sequences, **options)


def test_a_refused_pad_leaves_out_alone(device):
    out = np.zeros((2, 2), "i1")
    for sequences, error in [([[1, 2], [300]], OverflowError), ([[1], [2]], ValueError)]:
        with pytest.raises(error):
            tm.pad(sequences, 9, out=out)
    assert not out.any()


def test_pad_in_place(device):
    memory = np.arange(1, 7)
    tm.pad(tm.LoDTensor(memory[:4], [1, 3]), out=memory.reshape(2, 3))
    assert memory.tolist() == [1, 0, 0, 2, 3, 4]


def test_unpad_checks_its_lengths(device):
    for lengths in ([1, 4], [1, -1], [1]):
        with pytest.raises(ValueError, match="unpad: lengths"):
            tm.unpad(np.ones((2, 3)), lengths)
    padded = tm.pad([[1], [2, 3]])
    assert padded.unpad(np.ones((2, 2, 5))).data.shape == (3, 5)
    with pytest.raises(ValueError, match="starts"):
        padded.unpad(np.ones((2, 3)))


def test_offsets_changed_later_give_an_error(device):
    for changed in (-5, 10**12):
        x = tm.pack([[[1], [2, 3]], [[4]]])
        x.offsets[1] = changed
        for call in (tm.pad, tm.to_steps, tm.LoDTensor.positions, lambda x: tm.take(x, [0]),
                     lambda x: tm.concat([x, x]), tm.LoDTensor.to_arrow):  # fmt: skip
            with pytest.raises(ValueError, match="offsets"):
                call(x)


def test_totals_past_two_to_the_31():
    ones = np.broadcast_to(np.uint8(1), 2**30 + 1)
    padded = tm.pad(tm.concat([tm.LoDTensor(ones, [2**30 + 1]), tm.LoDTensor(ones[:1], [1])]), 2)
    assert padded.data.size > 2**31
    assert padded.data[:, [0, 1, -1]].tolist() == [[1, 1, 1], [1, 2, 2]]


@given(nested_batches())
def test_steps_and_back(engine, x):
    lengths = list(map(len, x.tolist()))
    steps = tm.to_steps(x)
    assert [step.tolist() for step in steps] == reference.to_steps(x.tolist())
    restored = tm.from_steps(steps, lengths).tolist()
    assert (
        restored == reference.from_steps([step.tolist() for step in steps], lengths) == x.tolist()
    )


def test_steps_agree_with_torchs_packed_sequences():
    sequences = [torch.randn(length, 2) for length in (4, 3, 3, 1)]
    steps = tm.to_steps(tm.pack(sequences))
    assert torch.equal(tm.concat(steps), pack_sequence(sequences).data)
    with pytest.raises(ValueError, match=r"steps\[1\]: the lengths need 4 items"):
        tm.from_steps(steps, [4, 3, 3, 2])


def test_jagged_tensors_both_ways():
    jagged = torch.nested.nested_tensor([torch.ones(2, 3), torch.zeros(1, 3)], layout=torch.jagged)
    x = tm.wrap(jagged)
    assert x.data.data_ptr() == x.to_torch().values().data_ptr() == jagged.values().data_ptr()
    assert torch.equal(tm.pad(jagged, -1).data, x.to_torch().to_padded_tensor(-1))
    assert isinstance(tm.take(jagged, [1]), tm.LoDTensor)


def test_arrow_lists_both_ways():
    import pyarrow as pa

    nested = [[[1, 2], []], [], [[3], [4, 5]], [[6]]]
    array = pa.array(nested, pa.list_(pa.large_list(pa.int32())))
    assert tm.wrap(array[2:]).tolist() == tm.wrap(array[2:]).to_arrow().to_pylist() == nested[2:]
    assert tm.wrap(array).data.ctypes.data == array.values.values.buffers()[1].address
    assert tm.wrap(array[:0]).tolist() == []
    assert tm.take(pa.chunked_array([array]), [3]).tolist() == [[[6]]]
    steps = tm.LoDTensor(np.arange(12.0).reshape(3, 2, 2), [1, 2])
    assert_same(tm.wrap(steps.to_arrow()[1:]).data, steps.data[1:])
    assert tm.wrap(pa.array([None, [1]])[1:]).tolist() == [[1]]
    for with_null in ([[1], None], [[1, None]]):
        with pytest.raises(ValueError, match="null at position 1"):
            tm.pad(pa.array(with_null))
    with pytest.raises(TypeError, match="numbers"):
        tm.wrap(pa.array([["a"]]))


def test_lists_of_tensors_stay_in_their_framework():
    step = torch.ones(2, dtype=torch.bfloat16)
    assert tm.pad([[step, step], [step]]).data.dtype == torch.bfloat16


def test_a_batch_without_rows_keeps_its_type():
    x = tm.LoDTensor(torch.zeros(0, 3), [0])
    for result in (tm.from_steps(tm.to_steps(x), x.lengths), tm.pack([x[:0], x[:0]])):
        assert (result.data.shape, result.data.dtype) == ((0, 3), torch.float32)
