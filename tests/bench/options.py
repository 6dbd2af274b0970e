"""Options that make a benchmark run in a moment."""

QUICK = {"seeds": 1, "steps": 2, "scenarios": "clean", "shuffles": 1, "workers": 1}
NARROW = QUICK | {"preset": "paper", "filters": 4}
