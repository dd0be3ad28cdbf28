"""A sequence classifier in JAX, with batches and an EMA on the host, with and without tensormove.

The operators work on arrays that exist, so they go around `jit` and `grad`, not inside them.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np

import tensormove as tm

WORDS, WIDTH, BATCH, LEARNING_RATE, EMA_WEIGHT = 500, 16, 32, 2.0, 0.1
# Widths are rounded up to this, so that `jit` meets few shapes.
MULTIPLE = 16


def make_samples(count=500):
    rng = np.random.default_rng(0)
    documents = [rng.zipf(1.5, length) % WORDS for length in rng.integers(1, 40, count)]
    return [{"ids": ids.tolist(), "label": float((ids % 2).mean() < 0.5)} for ids in documents]


def loss_of(weights, ids, lengths, labels):
    is_real = jnp.arange(ids.shape[1]) < lengths[:, None]
    pooled = (weights["table"][ids] * is_real[..., None]).sum(1) / lengths[:, None]
    logits = pooled @ weights["head"]
    return (jnp.logaddexp(0, logits) - labels * logits).mean()


@jax.jit
def step(weights, *batch):
    loss, gradients = jax.value_and_grad(loss_of)(weights, *batch)
    return loss, jax.tree.map(lambda w, g: w - LEARNING_RATE * g, weights, gradients)


def plain_batch(samples):
    lengths = np.array([len(sample["ids"]) for sample in samples], "int32")
    ids = np.zeros((len(samples), -(-lengths.max() // MULTIPLE) * MULTIPLE), "int32")
    for row, sample in zip(ids, samples, strict=True):
        row[: len(sample["ids"])] = sample["ids"]
    return jax.device_put((ids, lengths, np.array([each["label"] for each in samples], "float32")))


def plain_losses(weights, batches):
    average = jax.tree.map(np.array, weights)
    for batch in map(plain_batch, batches):
        loss, weights = step(weights, *batch)
        for name, value in average.items():
            value += np.float32(EMA_WEIGHT) * (np.asarray(weights[name]) - value)
        yield loss
    yield loss_of(average, *batch)


def tensormove_batch(samples):
    batch = tm.collate(
        samples,
        pad={"ids": {"multiple_of": MULTIPLE}},
        dtype={"int64": "int32", "float64": "float32"},
        framework="jax",
    )
    return batch["ids"].data, batch["ids"].lengths, batch["label"]


def tensormove_losses(weights, batches):
    # JAX's arrays cannot be written, so the average is NumPy's.
    average = tm.assign(weights, framework="numpy")
    for batch in tm.prefetch(map(tensormove_batch, batches)):
        loss, weights = step(weights, *batch)
        tm.lerp_to(average, weights, EMA_WEIGHT)
        yield loss
    yield loss_of(average, *batch)


def train(losses_of, steps):
    """Each step's loss, and then the averaged weights' on the last batch."""
    rng, samples = np.random.default_rng(1), make_samples()
    shapes = {"table": (WORDS, WIDTH), "head": WIDTH}
    weights = {name: jnp.asarray(rng.normal(0, 0.3, shape)) for name, shape in shapes.items()}
    chosen = rng.integers(0, len(samples), (steps, BATCH))
    return list(map(float, losses_of(weights, ([samples[at] for at in row] for row in chosen))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    steps = parser.parse_args().steps
    ours, theirs = train(tensormove_losses, steps), train(plain_losses, steps)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    print(f"same losses: first {ours[0]:.4f}, last {ours[-2]:.4f}, averaged {ours[-1]:.4f}")


if __name__ == "__main__":
    main()
