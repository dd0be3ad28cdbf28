"""Snapshots, averages, casts and flattens a model, and changes a batch's layout, beside NumPy."""

import timeit

import ml_dtypes
import numpy as np

import tensormove as tm


def race(job, ours, theirs):
    seconds = [min(timeit.repeat(run, number=1, repeat=7)) for run in (ours, theirs)]
    print(
        f"{job:22} tensormove {seconds[0] * 1e3:6.2f} ms   NumPy {seconds[1] * 1e3:6.2f} ms   "
        f"{seconds[1] / seconds[0]:4.1f}x"
    )


def compare(job, ours, theirs):
    np.testing.assert_equal(ours(), theirs())
    race(job, ours, theirs)


def main():
    rng = np.random.default_rng(0)
    shapes = {"attention": (1536, 512), "mlp": (2048, 512), "bias": (2048,), "norm": (512,)}
    model = {
        f"layer{layer}.{name}": rng.random(shape, dtype="float32")
        for layer in range(8)
        for name, shape in shapes.items()
    }
    print(f"{len(model)} arrays, {sum(w.nbytes for w in model.values()) / 1e6:.0f} MB")

    compare("snapshot", lambda: tm.assign(model), lambda: {k: w.copy() for k, w in model.items()})

    ours, theirs = tm.assign(model, scale=0.5), tm.assign(model, scale=0.5)

    def numpy_average():
        for name, average in theirs.items():
            average += np.float32(0.01) * (model[name] - average)
        return theirs

    compare("moving average", lambda: tm.lerp_to(ours, model, 0.01), numpy_average)
    compare(
        "cast to bfloat16",
        lambda: tm.assign(model, dtype="bfloat16"),
        lambda: {name: weight.astype(ml_dtypes.bfloat16) for name, weight in model.items()},
    )
    compare(
        "flatten",
        lambda: tm.flatten(model).buffer,
        lambda: np.concatenate([weight.ravel() for weight in model.values()]),
    )
    channels_last = rng.random((32, 64, 56, 56), dtype="float32").transpose(0, 2, 3, 1)
    compare("NCHW to NHWC", lambda: tm.assign(channels_last), channels_last.copy)


if __name__ == "__main__":
    main()
