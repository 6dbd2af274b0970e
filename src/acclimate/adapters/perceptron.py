"""A network of one hidden layer, kept general by noise on its inputs."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.adapters.examples import Examples

BATCH, LEARNING_RATE, WEIGHT_DECAY = 256, 0.01, 0.1


def fit_perceptron(examples: Examples) -> nn.Sequential:
    count = len(examples.inputs)
    steps = max(min(50 + count // 4, 250), round(3 * math.sqrt(count)))
    return train(examples, hidden=128, noise=0.45, steps=steps)


def train(
    examples: Examples, *, hidden: int, noise: float, steps: int, logits: Tensor | None = None
) -> nn.Sequential:
    """Given `logits`, the inputs are N x classes x F, and it learns what to add to each class's.

    It draws only from a generator of its own, so threads may train several at once.
    """
    inputs, labels, weights, classes, seed = examples
    generator = torch.Generator().manual_seed(seed)
    first = nn.utils.skip_init(nn.Linear, inputs.shape[-1], hidden)
    last = nn.utils.skip_init(nn.Linear, hidden, classes if logits is None else 1)
    for values in first.parameters():
        nn.init.normal_(values, std=(3 * inputs.shape[-1]) ** -0.5, generator=generator)
    for values in last.parameters():
        nn.init.zeros_(values)
    network = nn.Sequential(first, nn.ReLU(), last)

    optimiser = torch.optim.AdamW(
        network.parameters(), LEARNING_RATE, (0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    shares = weights.double().cumsum(0)
    draws = torch.rand(steps, BATCH, generator=generator, dtype=torch.float64) * shares[-1]
    # Drawing new noise for each step would take longer than the step.
    noises = noise * torch.randn(4 * BATCH, *inputs.shape[1:], generator=generator)
    with torch.enable_grad():
        for step, rows in enumerate(torch.searchsorted(shares, draws)):
            outputs = network(inputs[rows] + noises.narrow(0, step * 89 % (3 * BATCH), BATCH))
            outputs = outputs if logits is None else logits[rows] + outputs[..., 0]
            optimiser.zero_grad()
            functional.cross_entropy(outputs, labels[rows]).backward()
            optimiser.step()
            schedule.step()
    return network.requires_grad_(False)
