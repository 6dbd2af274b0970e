"""Time and peak memory: of a call, of a call in a process of its own, and of a command."""

import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

# Linux starts a child's peak memory at its parent's, so a command needs a tiny parent.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    peak: int  # resident bytes


def seconds(work, *arguments, **options):
    start = perf_counter()
    work(*arguments, **options)
    return perf_counter() - start


def in_turns(rivals, samples, rounds):
    """Each rival's median seconds for a sample, by name. They take turns, to share the noise."""
    times = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, answer in rivals.items():
            times[name] += [seconds(answer, sample) for sample in samples]
    return {name: median(taken) for name, taken in times.items()}


def peak_bytes(pid="self"):
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def isolated(work, *arguments):
    """What `work` returns in a new process, and the peak memory of that process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result(), pool.submit(peak_bytes).result()


def command(*arguments):
    """The cost of `acclimate ARGUMENTS`, from the start of its process to the end."""
    words = [sys.executable, "-m", "acclimate", *map(str, arguments)]
    launch = [sys.executable, "-S", "-c", LAUNCHER, *words]
    done = subprocess.run(launch, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words[2:])} failed:\n{done.stderr}")
    taken, kilobytes = done.stdout.split()
    return Cost(float(taken), 1024 * int(kilobytes))
