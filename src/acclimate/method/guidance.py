"""Two small losses that teach the steering. Left to itself, a strong encoder learns to cope with
uncorrected input, and the steering then has little reason to improve."""

import math

from torch import Tensor, nn
from torch.nn import functional

SKETCH_SIDE = 14


def kinship_loss(cues: Tensor, streams: Tensor) -> Tensor:
    """Supervised contrastive loss: among the batch, a cue should pick out its own stream's."""
    similarity = functional.linear(cues, cues) * (5 / cues.shape[1])
    log_choice = similarity.fill_diagonal_(-1e4).log_softmax(1)
    kin = (streams[:, None] == streams).fill_diagonal_(False)
    return -((log_choice * kin).sum(1) / kin.sum(1).clamp(min=1)).mean()


class Sketch(nn.Module):
    """A linear classifier of the warped image. It does well only if all streams line up."""

    def __init__(self, channels: int, size: tuple[int, int], classes: int) -> None:
        super().__init__()
        self.kernel = [math.ceil(side / SKETCH_SIDE) for side in size]
        pixels = math.prod(side // kernel for side, kernel in zip(size, self.kernel, strict=True))
        self.output = nn.Linear(channels * pixels, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.output(functional.avg_pool2d(images, self.kernel).flatten(1))
