"""Floating-point operations by dtype: those of a piece of work, and the machine's best rate."""

from collections import Counter
from functools import cache

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from benchmarks.measuring import seconds


class Counting(TorchDispatchMode):
    """`FlopCounterMode`'s formulas. It does not tell dtypes apart, and fails on no-grad views."""

    def __init__(self):
        super().__init__()
        self.flops = Counter()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        out = operation(*arguments, **(options := options or {}))
        if formula := flop_registry.get(operation.overloadpacket):
            self.flops[arguments[0].dtype] += formula(*arguments, **options, out_val=out)
        return out


@cache
def peak(dtype, sides):
    """Operations a second, in the fastest of a few products of square matrices."""
    rates = []
    for side in sides:
        left, right, out = torch.randn(3, side, side).to(dtype)
        rates += [2 * side**3 / seconds(torch.mm, left, right, out=out) for _ in range(4)]
    return max(rates)
