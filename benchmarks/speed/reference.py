"""The procedure of Chae and Kim (2023), as their code runs it, in plain PyTorch.

This is the yardstick for speed and the tests' independent reference. So it imports nothing from
acclimate, and it is neither slowed nor optimised: every dropout pass is a whole predictor pass.

Pixels are floats from 0 to 1. Dropout is random unless `masks` is given: one list for each pass,
holding a scaled mask for each dropout layer.
"""

import torch
from torch import nn
from torch.nn import functional

PASSES, DROPOUT, LEARNING_RATE = 3, 0.2, 1e-4
EPISODES, EPISODE_LENGTH = 6, 50
STEPS = 21_600  # 200 epochs of Rotated MNIST's 32,292 images, 300 a step


class ContextNetwork(nn.Module):
    def __init__(self, channels, context_channels, filters):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, filters, 5, padding=2)
        self.norm1 = nn.BatchNorm2d(filters)
        self.conv2 = nn.Conv2d(filters, filters, 5, padding=2)
        self.norm2 = nn.BatchNorm2d(filters)
        self.conv3 = nn.Conv2d(filters, context_channels, 5, padding=2)

    def forward(self, x):
        x = functional.relu(self.norm1(self.conv1(x)))
        x = functional.relu(self.norm2(self.conv2(x)))
        return self.conv3(x)


class Predictor(nn.Module):
    def __init__(self, channels, classes, filters):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, filters, 5)
        self.norm1 = nn.BatchNorm2d(filters)
        self.conv2 = nn.Conv2d(filters, filters, 5)
        self.norm2 = nn.BatchNorm2d(filters)
        self.hidden = nn.Linear(filters, 200)
        self.output = nn.Linear(200, classes)

    def forward(self, x, masks=None):
        def drop(x, layer):
            return functional.dropout(x, DROPOUT) if masks is None else x * masks[layer]

        x = functional.max_pool2d(drop(functional.relu(self.norm1(self.conv1(x))), 0), 2)
        x = functional.max_pool2d(drop(functional.relu(self.norm2(self.conv2(x))), 1), 2)
        x = functional.adaptive_avg_pool2d(x, 1).flatten(1)
        return self.output(drop(functional.relu(self.hidden(x)), 2))


class Reference(nn.Module):
    """`weighted=False` fixes u at 1. `includes_current=True` answers from c(k), as in the text."""

    def __init__(
        self,
        shape=(1, 28, 28),
        classes=10,
        context_channels=12,
        filters=128,
        weighted=True,
        includes_current=False,
    ):
        super().__init__()
        channels, height, width = shape
        self.weighted, self.includes_current = weighted, includes_current
        self.context_network = ContextNetwork(channels, context_channels, filters // 2)
        self.predictor = Predictor(channels + context_channels, classes, filters)
        self.initial_context = nn.Parameter(torch.zeros(context_channels, height, width))
        self.log_beta = nn.Parameter(torch.zeros(()))
        self.log_temperature = nn.Parameter(torch.zeros(()))

    def start(self, streams=1):
        return self.initial_context.expand(streams, -1, -1, -1)

    def logits(self, x, context, masks=None):
        context = functional.layer_norm(context, context.shape[1:])
        return self.predictor(torch.cat([x, context], dim=1), masks) * self.log_temperature.exp()

    @torch.no_grad()
    def mean_softmax(self, x, context, masks=None):
        passes = [self.logits(x, context, each).softmax(1) for each in masks or [None] * PASSES]
        return torch.stack(passes).mean(0)

    def weight(self, x, context, masks=None):
        if not self.weighted:
            return x.new_ones(len(x))
        p = self.mean_softmax(x, context, masks)
        bits = -torch.where(p > 0, p * p.log2(), 0).sum(1)
        return torch.exp(-self.log_beta.exp() * bits)

    @torch.no_grad()
    def infer(self, x, context, masks=None):
        """Probabilities, u and c(k): 1 context pass and 6 predictor passes. Call `eval` first."""
        u = self.weight(x, context, masks)
        updated = context + u.view(-1, 1, 1, 1) * self.context_network(x)
        return (
            self.mean_softmax(x, updated if self.includes_current else context, masks),
            u,
            updated,
        )

    def loss(self, x, labels, masks=None, loss_masks=None):
        """`x` is episodes x samples x C x H x W, and `masks` has an entry for each position."""
        episodes, length = labels.shape
        self.train()
        vectors = self.context_network(x.flatten(0, 1)).unflatten(0, (episodes, length))

        self.predictor.eval()
        contexts = [self.start(episodes)]
        for k in range(length):
            u = self.weight(x[:, k], contexts[-1], masks and masks[k])
            contexts.append(contexts[-1] + u.view(-1, 1, 1, 1) * vectors[:, k])

        self.predictor.train()
        read = torch.stack(contexts[1:] if self.includes_current else contexts[:-1], dim=1)
        logits = self.logits(x.flatten(0, 1), read.flatten(0, 1), loss_masks)
        return functional.cross_entropy(logits, labels.flatten())


def trainer(model, steps=STEPS):
    """A function that takes one training step on a batch of episodes, and returns its loss."""
    optimiser = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)

    def step(x, labels):
        optimiser.zero_grad()
        loss = model.loss(x, labels)
        loss.backward()
        optimiser.step()
        schedule.step()
        return loss.item()

    return step
