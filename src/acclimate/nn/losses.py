"""Auxiliary losses that teach the input adapter. Left to itself, a strong encoder learns to cope
with uncorrected input, and the adapter then has little reason to improve."""

import math

from torch import Tensor, nn
from torch.nn import functional

PROBE_SIDE = 14
RECENT = 1  # the sum of middling memory
TRUSTED_SHARE = 1 / 3  # of the recent past: a stream with this much of it is at home


def contrastive_loss(contexts: Tensor, streams: Tensor) -> Tensor:
    """Supervised: among the batch, an input context should pick out those of its own stream."""
    similarity = functional.linear(contexts, contexts) * (5 / contexts.shape[1])
    log_choice = similarity.fill_diagonal_(-1e4).log_softmax(1)
    positives = (streams[:, None] == streams).fill_diagonal_(False)
    return -((log_choice * positives).sum(1) / positives.sum(1).clamp(min=1)).mean()


def trust_loss(logits: Tensor, streams: Tensor, real: Tensor, past: Tensor) -> Tensor:
    """The gate should trust the past as far as it came from the sample's own stream.

    The answers' loss alone has it take mixed streams for one more, and serve their majority.
    """
    own = functional.one_hot(streams.unique(return_inverse=True)[1]).float()
    by_stream = past[:, RECENT]
    mass = by_stream.sum(1)
    share = (by_stream * own).sum(1) / mass.clamp(min=1e-6)
    target = (share / TRUSTED_SHARE).clamp(max=1)
    losses = functional.binary_cross_entropy_with_logits(logits[:, 0], target, reduction="none")
    return (losses * (real & (mass > 0.5))).mean()


class LinearProbe(nn.Module):
    """A linear classifier of the warped image. It does well only if all streams line up."""

    def __init__(self, channels: int, size: tuple[int, int], classes: int) -> None:
        super().__init__()
        self.kernel = [math.ceil(side / PROBE_SIDE) for side in size]
        pixels = math.prod(side // kernel for side, kernel in zip(size, self.kernel, strict=True))
        self.output = nn.Linear(channels * pixels, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.output(functional.avg_pool2d(images, self.kernel).flatten(1))
