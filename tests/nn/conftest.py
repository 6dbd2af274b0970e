import pytest
import torch

from acclimate.nn import FastNetworks, PaperNetworks
from acclimate.nn.encoders import CustomEncoder, ImageEncoder, VectorEncoder, WindowEncoder
from acclimate.training.network import StreamNetwork

CLASSES = 4
KINDS = {
    "grey": ((1, 16, 16), lambda x: FastNetworks(ImageEncoder(x), CLASSES)),
    "colour": ((3, 7, 33), lambda x: FastNetworks(ImageEncoder(x), CLASSES)),
    "table": ((7,), lambda x: FastNetworks(VectorEncoder(x, torch.rand(5) + 0.1), CLASSES)),
    "embedding": ((200,), lambda x: FastNetworks(VectorEncoder(x, torch.ones(200)), CLASSES)),
    "window": ((3, 50), lambda x: FastNetworks(WindowEncoder(x), CLASSES)),
    "own": ((7,), lambda x: FastNetworks(CustomEncoder(torch.nn.Linear(7, 9), x), CLASSES)),
    "paper": ((1, 16, 16), lambda x: PaperNetworks((1, 16, 16), CLASSES, 2, filters=8)),
}


def build(kind, method="uncertainty", includes_current=False, samples=120):
    """A network in which every weight is in play, and samples for it."""
    torch.manual_seed(0)
    shape, networks = KINDS[kind]
    if len(shape) == 3:
        x = torch.randint(256, (samples, *shape), dtype=torch.uint8)
    else:
        x = torch.randn(samples, *shape)
    network = StreamNetwork(networks(x), method, includes_current)
    with torch.no_grad():
        for weight in filter(lambda each: each.requires_grad, network.parameters()):
            weight += 0.03 * torch.randn_like(weight)
    return network.eval(), x


@pytest.fixture(name="build", scope="session")
def builder():
    return build


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param
