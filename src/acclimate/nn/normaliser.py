"""Moving each feature or channel of a stream to the overall mean and spread."""

import torch
from torch import Tensor, nn

PRIOR_SAMPLES = 5  # how firmly a new stream is taken to have the overall mean and spread
LONGEST_MEMORY = 1000  # samples; past it the moments decay, so float32 never stops counting


def moments(x: Tensor) -> Tensor:
    """Each sample's mean and mean square, N x 2 x channels."""
    values = x.float()[..., None].flatten(2)
    return torch.stack([values.mean(2), values.square().mean(2)], dim=1)


class RunningNormaliser(nn.Module):
    """The state is the summed weight, and the stream's moments less the overall ones."""

    overall: Tensor

    def __init__(self, overall: Tensor) -> None:
        """`overall` holds the `moments` of the leading channels. Any others pass unchanged."""
        super().__init__()
        self.channels = overall.shape[1]
        self.state_size = 1 + 2 * self.channels
        self.register_buffer("overall", overall)

    def forward(self, state: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The sample scaled by its stream's moments, itself included, and the new state."""
        mass = (state[:, :1] + weight[:, None]).clamp(max=LONGEST_MEMORY)
        own = (moments(x[:, : self.channels]) - self.overall).flatten(1)
        shift = state[:, 1:] + (own - state[:, 1:]) * weight[:, None] / (mass + PRIOR_SAMPLES)
        return self.scale(x, self.overall.flatten() + shift), torch.cat([mass, shift], dim=1)

    def scale(self, x: Tensor, stream_moments: Tensor) -> Tensor:
        def mean_and_variance(both: Tensor) -> tuple[Tensor, Tensor]:
            mean, square = both.view(-1, 2, self.channels, *[1] * (x.ndim - 2)).unbind(1)
            return mean, (square - mean**2).clamp(min=0)

        mean, variance = mean_and_variance(stream_moments)
        usual_mean, usual_variance = mean_and_variance(self.overall)
        floor = 0.01 * usual_variance + 1e-12
        gain = ((usual_variance + floor) / (variance + floor)).sqrt()
        values = (x[:, : self.channels].float() - mean) * gain + usual_mean
        if x.dtype == torch.uint8:
            return values.round().clamp(0, 255).byte()
        return torch.cat([values, x[:, self.channels :]], dim=1)
