"""Conversions round once, and refuse what would lose data."""

import itertools

import numpy as np
import pytest
import torch

import tensormove as tm
from tensormove.dtypes import DTYPES

from . import reference
from .support import any_bits, assert_same

NARROW = [np.dtype(name) for name in ("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16")]
INTEGERS = [dtype for dtype in DTYPES if dtype.kind in "iu"]
_expected = {}


def check(key, source, target):
    """Compares with the reference, which is slow, so its answers serve every engine."""
    if (key, source.dtype, target) not in _expected:
        _expected[key, source.dtype, target] = reference.convert(source, target)
    converted = tm.assign(source, dtype=target, casting="unsafe")
    assert_same(converted, _expected[key, source.dtype, target])


@pytest.mark.parametrize("source", NARROW, ids=str)
def test_every_narrow_float_to_every_dtype(engine, source):
    every = np.arange(2 ** (8 * source.itemsize), dtype=f"u{source.itemsize}").view(source)
    for target in DTYPES:
        check("every", every, target)


@pytest.mark.parametrize("target", NARROW, ids=str)
@pytest.mark.parametrize("source", ["float32", "float64"])
def test_every_rounding_boundary(engine, source, target):
    exact = np.array(reference.finite_values(target))
    edges = np.append(exact, 2 * exact[-1] - exact[-2])
    ties = ((edges[:-1] + edges[1:]) / 2).astype(source)
    near = [exact.astype(source), ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)]
    check("boundaries", np.concatenate([*near, -ties]), target)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_random_bits_to_every_dtype(engine, source):
    for target in DTYPES:
        check("bits", any_bits(700, source), target)


@pytest.mark.parametrize("source", ["float32", "float64"])
def test_floats_saturate_at_the_limits_of_integers(engine, source):
    limits = np.array([sign * 2.0**bits for bits in range(66) for sign in (1, -1)], source)
    near = np.concatenate([limits, np.nextafter(limits, 0), limits - 1, [np.inf, -np.inf, np.nan]])
    for target in INTEGERS:
        check("limits", near.astype(source), target)


def test_known_double_roundings(engine):
    def converted(value, source, target):
        return float(tm.assign(np.array([value] * 40, source), dtype=target, casting="unsafe")[0])

    assert converted(1 + 2**-8 + 2**-40, "f8", "bfloat16") == 1.0078125
    assert converted(-431.99999999999994, "f8", "float8_e4m3fn") == -416
    assert converted(2**62 + 2**54 + 1, "i8", "bfloat16") == 2**62 + 2**55
    assert converted(2**62 + 2**38 + 1, "i8", "float32") == 2**62 + 2**39
    assert converted(np.inf, "f4", "float8_e4m3fn") == 448
    assert tm.copy_to(np.zeros(2, "f4"), 2**62 + 2**38 + 1)[0] == 2**62 + 2**39
    nans = np.array([0x7FFF8C22, 0x7F800001] * 20, "u4").view("f4")
    assert np.isnan(tm.assign(nans, dtype="bfloat16").astype("f4")).all()


def test_nans_have_the_same_bits_on_every_instruction_set(engine):
    nans = np.array([0x7F800001, 0xFFC12345, 0x7FFFFFFF] * 11, "u4").view("f4")
    halves = tm.assign(nans, dtype="float16")
    assert halves.view("u2").tolist() == [0x7E00, 0xFE09, 0x7FFF] * 11
    signalling = np.full(33, 0x7C01, "u2").view("f2")
    assert set(tm.assign(signalling, dtype="float32").view("u4").tolist()) == {0x7FC02000}


def test_subnormals_survive_flush_to_zero(engine):
    tiny = np.full(100, 1e-40, "float32")
    expected = tiny + tiny
    torch.set_flush_denormal(True)
    try:
        result = tm.add_to(tiny.copy(), tiny)
    finally:
        torch.set_flush_denormal(False)
    assert_same(result, expected)


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(INTEGERS, 2)), ids=str)
def test_narrowing_checks_every_value_before_writing(device, source, target):
    have, want = np.iinfo(source), np.iinfo(target)
    low, high = max(have.min, want.min), min(have.max, want.max)
    assert tm.assign(np.array([low, high], source), dtype=target).tolist() == [low, high]
    for misfit in {low - 1, high + 1, have.min, have.max} - {low, high}:
        if have.min <= misfit <= have.max:
            src = np.array([1] * 1500 + [misfit], source)
            dst = {"first": np.zeros(3), "second": np.zeros(src.shape, target)}
            with pytest.raises(OverflowError, match=rf"\['second'\]: {misfit} does not fit"):
                tm.copy_to(dst, {"first": np.ones(3), "second": src})
            assert not dst["first"].any()
            assert not dst["second"].any()
            with pytest.raises(OverflowError):
                tm.assign(src, dtype=target)


@pytest.mark.parametrize(
    ("source", "target"),
    [("f4", "i8"), ("c8", "f8"), ("u1", "bool"), ("f4", "bool"), ("i4", "f2"), ("u8", "bfloat16")],
)
def test_lossy_conversions_need_unsafe(source, target):
    src, dst = np.ones(2, source), np.zeros(2, target)
    for call in (tm.copy_to, tm.add_to, lambda _, x, **k: tm.assign(x, dtype=target, **k)):
        with pytest.raises(TypeError, match="unsafe"):
            call(dst, src)
        assert call(dst, src, casting="unsafe").all()


def test_a_narrow_average_needs_unsafe():
    with pytest.raises(TypeError, match="small updates vanish"):
        tm.lerp_to(np.zeros(2, "bfloat16"), np.ones(2, "f4"), 0.1)


def test_numbers_must_fit(device):
    for number, dtype, error in [(256, "u1", OverflowError), (2**64, "u8", OverflowError),
                                 (0.5, "i4", TypeError), (2, "bool", TypeError)]:  # fmt: skip
        with pytest.raises(error):
            tm.copy_to(np.zeros(3, dtype), number)
    assert tm.copy_to(np.zeros(2, "u8"), 2**64 - 1).tolist() == [2**64 - 1] * 2
    assert tm.copy_to(np.zeros(2, "i8"), np.int8(-3)).tolist() == [-3, -3]


def test_a_fractional_scale_needs_a_floating_result():
    pixels = np.array([255], "u1")
    with pytest.raises(TypeError, match="floating result"):
        tm.assign(pixels, scale=0.5)
    assert tm.assign(pixels, scale=0.5, casting="unsafe").tolist() == [127]


@pytest.mark.parametrize("name", ["bfloat16", torch.bfloat16, np.dtype("bfloat16")])
def test_dtypes_go_by_any_name(name):
    assert tm.assign(np.ones(1), dtype=name).dtype == np.dtype("bfloat16")


@pytest.mark.parametrize("name", ["float128", "nonsense", object, torch.complex32, 3])
def test_unsupported_dtypes_are_refused(name):
    with pytest.raises(TypeError, match="assign: expected a dtype"):
        tm.assign(np.ones(1), dtype=name)


def test_a_scaled_integer_is_checked_after_the_arithmetic(device):
    assert tm.assign(np.uint8([0, 255]), shift=-128, dtype="int8").tolist() == [-128, 127]
    dst = np.zeros(1, "int8")
    with pytest.raises(OverflowError, match="200"):
        tm.copy_to(dst, np.array([100]), scale=2)
    assert not dst.any()
