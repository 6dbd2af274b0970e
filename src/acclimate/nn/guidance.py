"""Small losses that teach the steering. Left to itself, a strong encoder learns to cope with
uncorrected input, and the steering then has little reason to improve."""

import math

from torch import Tensor, nn
from torch.nn import functional

from acclimate.nn.networks import Summer

SKETCH_SIDE = 14
RECENT = 1  # the sum of middling memory
TRUSTED_SHARE = 1 / 3  # of the recent past: a stream with this much of it is at home


def kinship_loss(cues: Tensor, streams: Tensor) -> Tensor:
    """Supervised contrastive loss: among the batch, a cue should pick out its own stream's."""
    similarity = functional.linear(cues, cues) * (5 / cues.shape[1])
    log_choice = similarity.fill_diagonal_(-1e4).log_softmax(1)
    kin = (streams[:, None] == streams).fill_diagonal_(False)
    return -((log_choice * kin).sum(1) / kin.sum(1).clamp(min=1)).mean()


def trust_loss(logits: Tensor, streams: Tensor, real: Tensor, sums_of: Summer) -> Tensor:
    """The gate should trust the past as far as it came from the sample's own stream.

    The answers' loss alone has it take a crowd for one more stream, and serve its majority.
    """
    own = functional.one_hot(streams.unique(return_inverse=True)[1]).float()
    by_stream = sums_of(own)[:, RECENT]
    mass = by_stream.sum(1)
    share = (by_stream * own).sum(1) / mass.clamp(min=1e-6)
    target = (share / TRUSTED_SHARE).clamp(max=1)
    losses = functional.binary_cross_entropy_with_logits(logits[:, 0], target, reduction="none")
    return (losses * (real & (mass > 0.5))).mean()


class Sketch(nn.Module):
    """A linear classifier of the warped image. It does well only if all streams line up."""

    def __init__(self, channels: int, size: tuple[int, int], classes: int) -> None:
        super().__init__()
        self.kernel = [math.ceil(side / SKETCH_SIDE) for side in size]
        pixels = math.prod(side // kernel for side, kernel in zip(size, self.kernel, strict=True))
        self.output = nn.Linear(channels * pixels, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.output(functional.avg_pool2d(images, self.kernel).flatten(1))
