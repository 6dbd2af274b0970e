"""How far one method is ahead of another, and how sure that is. Streams are the evidence."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from acclimate.errors import DataError

RESAMPLES, RESAMPLES_AT_ONCE = 2_000, 100


class Gain(Struct, frozen=True, kw_only=True):
    """A mean difference, in points or in nats. One stream gives no error and no interval."""

    mean: float
    standard_error: float | None
    interval: tuple[float, float] | None
    level: float
    streams: int
    better: int
    worse: int

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        spec = f"+{spec or '.2f'}"
        ends = " to ".join(format(end, spec) for end in self.interval or ())
        return f"{self.mean:{spec}} ({ends or 'no interval'})"

    @property
    def extent(self) -> float:
        """How far from zero a chart must reach to show it."""
        return max(map(abs, self.interval or [self.mean]))

    @property
    def verdict(self) -> str:
        """`ahead` or `behind` if the interval excludes zero, else `unclear`."""
        low, high = self.interval or (0, 0)
        return "ahead" if low > 0 else "behind" if high < 0 else "unclear"


def paired_gain(
    ours: Mapping[str, float], theirs: Mapping[str, float], *, level: float = 0.95, seed: int = 0
) -> Gain:
    """The mean over streams of `ours - theirs`, with an interval from resampling streams.

    The bootstrap follows skew but is too narrow with few streams, so each end of the interval is
    the further of the bootstrap's and Student's t's.

    >>> print(paired_gain({"a": 91, "b": 82, "c": 73}, {"a": 90, "b": 80, "c": 70}))
    +2.00 (-0.48 to +4.48)
    """
    from scipy import stats  # slow to import, and a lone model needs no interval

    if not ours or ours.keys() != theirs.keys():
        raise DataError("a paired gain needs both methods' scores on the same streams")
    gains = np.array([ours[stream] - theirs[stream] for stream in ours])
    count, mean = len(gains), float(gains.mean())
    error = interval = None
    if count > 1:
        low, high = stats.bootstrap(
            (gains,),
            np.mean,
            n_resamples=RESAMPLES,
            batch=RESAMPLES_AT_ONCE,
            confidence_level=level,
            method="percentile",
            random_state=np.random.default_rng(seed),
        ).confidence_interval
        error = float(gains.std(ddof=1) / np.sqrt(count))
        reach = stats.t.ppf((1 + level) / 2, count - 1) * error
        interval = float(min(low, mean - reach)), float(max(high, mean + reach))
    return Gain(
        mean=mean,
        standard_error=error,
        interval=interval,
        level=level,
        streams=count,
        better=int((gains > 0).sum()),
        worse=int((gains < 0).sum()),
    )
