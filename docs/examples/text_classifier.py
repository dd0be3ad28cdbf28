"""A text classifier with BERT's tokenizer, a data loader and an EMA, beside stock PyTorch.

It needs `tokenizers`, which downloads the vocabulary from Hugging Face.
"""

import argparse
import copy
import functools
import random

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import tensormove as tm
from tensormove.torch import collate

EMA_WEIGHT = 0.1
SUBJECTS = ["The film", "Her second novel", "This dishwasher", "Our overnight ferry", "The soup"]
VERDICTS = [
    ["was dreadful", "disappointed everyone", "is unforgivably dull", "fell apart"],
    ["was superb", "delighted everyone", "is quietly wonderful", "exceeded my hopes"],
]
ASIDES = ["", ", on the whole", ", whatever the newspapers say", ", as I told my neighbour twice"]


def make_samples(tokenizer, count):
    rng = random.Random(0)
    labels = [rng.randrange(2) for _ in range(count)]
    texts = [
        f"{rng.choice(SUBJECTS)} {rng.choice(VERDICTS[label])}{rng.choice(ASIDES)}."
        for label in labels
    ]
    return [
        {"ids": encoding.ids, "label": label}
        for encoding, label in zip(tokenizer.encode_batch(texts), labels, strict=True)
    ]


class Classifier(nn.Module):
    def __init__(self, vocabulary_size, width=32):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, width)
        self.encoder = nn.TransformerEncoderLayer(width, 2, 2 * width, dropout=0, batch_first=True)
        self.head = nn.Linear(width, 2)

    def forward(self, ids, mask):
        return self.head(self.encoder(self.embedding(ids), src_key_padding_mask=~mask)[:, 0])


def stock_collate(samples):
    ids = pad_sequence([torch.tensor(sample["ids"]) for sample in samples], batch_first=True)
    return ids, ids != 0, torch.tensor([sample["label"] for sample in samples])


def stock_parts(make_loader, model, average):
    weights, averages = list(model.state_dict().values()), list(average.state_dict().values())
    loader = make_loader(collate_fn=stock_collate)
    return lambda: loader, lambda: torch._foreach_lerp_(averages, weights, EMA_WEIGHT)


def tensormove_parts(make_loader, model, average):
    loader = make_loader(collate_fn=functools.partial(collate, pad={"ids": 0}))

    def epoch():
        for batch in tm.prefetch(loader):
            yield batch["ids"].data, batch["ids"].mask(), batch["label"]

    return epoch, tm.bind(tm.lerp_to, average.state_dict(), model.state_dict(), EMA_WEIGHT)


def train(parts, samples, vocabulary_size, epochs, workers):
    """Each step's loss, and then the averaged model's on the last batch."""
    torch.manual_seed(0)
    model = Classifier(vocabulary_size)
    average, optimizer = copy.deepcopy(model), torch.optim.AdamW(model.parameters(), lr=0.005)
    make_loader = functools.partial(
        DataLoader,
        samples,
        batch_size=32,
        shuffle=True,
        generator=torch.Generator().manual_seed(0),
        num_workers=workers,
        persistent_workers=workers > 0,
    )
    epoch, update_average = parts(make_loader, model, average)
    losses = []
    for _ in range(epochs):
        for ids, mask, labels in epoch():
            loss = nn.functional.cross_entropy(model(ids, mask), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            update_average()
            losses.append(loss.item())
    return [*losses, nn.functional.cross_entropy(average(ids, mask), labels).item()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=2048)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_pretrained("google-bert/bert-base-uncased").compile()
    samples = make_samples(tokenizer, arguments.samples)
    ours, theirs = (
        train(parts, samples, tokenizer.get_vocab_size(), arguments.epochs, arguments.workers)
        for parts in (tensormove_parts, stock_parts)
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)
    print(f"same losses: first {ours[0]:.4f}, last {ours[-2]:.4f}, averaged {ours[-1]:.4f}")


if __name__ == "__main__":
    main()
