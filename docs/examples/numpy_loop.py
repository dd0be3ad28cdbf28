"""A bag-of-words classifier in NumPy alone, with and without tensormove."""

import argparse

import numpy as np

import tensormove as tm

WORDS, WIDTH, BATCH, LEARNING_RATE = 5000, 16, 64, 2.0


def make_data(count=1000):
    """Documents of word ids. The label says whether they lean to the even words."""
    rng = np.random.default_rng(0)
    documents = [rng.zipf(1.5, length) % WORDS for length in rng.integers(1, 30, count)]
    return documents, np.array([(each % 2).mean() < 0.5 for each in documents], "float32")


def fit_head(pooled, labels, head):
    """Takes a step of logistic regression, and returns the loss and its gradient for `pooled`."""
    logits = pooled @ head
    errors = (1 / (1 + np.exp(-logits)) - labels) / len(labels)
    gradient = np.outer(errors, head)
    head -= LEARNING_RATE * (errors @ pooled)
    return (np.logaddexp(0, logits) - labels * logits).mean(), gradient


def plain_losses(documents, labels, table, head, batches):
    for chosen in batches:
        ids = np.concatenate([documents[at] for at in chosen])
        lengths = np.array([len(documents[at]) for at in chosen])
        divisors = lengths[:, None].astype("float32")
        pooled = np.add.reduceat(table[ids], lengths.cumsum() - lengths) / divisors
        loss, gradient = fit_head(pooled, labels[chosen], head)
        np.add.at(table, ids, np.repeat(-LEARNING_RATE * gradient / divisors, lengths, axis=0))
        yield loss


def tensormove_losses(documents, labels, table, head, batches):
    data = (tm.pack(documents), labels)
    for ids, targets in tm.prefetch(tm.take(data, chosen) for chosen in batches):
        loss, gradient = fit_head(tm.lookup(table, ids, reduce="mean"), targets, head)
        tm.add_to(table, tm.lookup_grad(gradient, ids, WORDS, reduce="mean"), scale=-LEARNING_RATE)
        yield loss


def train(losses_of, steps):
    rng = np.random.default_rng(1)
    documents, labels = make_data()
    table, head = (rng.normal(0, 0.3, shape).astype("f4") for shape in [(WORDS, WIDTH), WIDTH])
    batches = rng.integers(0, len(documents), (steps, BATCH))
    return list(losses_of(documents, labels, table, head, batches))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    steps = parser.parse_args().steps
    ours, theirs = train(tensormove_losses, steps), train(plain_losses, steps)
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)
    print(f"same losses: first {ours[0]:.4f}, last {ours[-1]:.4f}")


if __name__ == "__main__":
    main()
