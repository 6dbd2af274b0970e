"""Putting names and counts into words for people."""

import re
from collections.abc import Iterable, Sequence


def natural_sorted(texts: Iterable[str]) -> list[str]:
    """Sort as people do: 1, 2, 10."""

    def key(text: str) -> tuple[list[tuple[int, str]], str]:
        parts = re.split(r"([0-9]+)", text)
        parts[1::2] = [digits.lstrip("0") for digits in parts[1::2]]
        return [(len(part) if k % 2 else 0, part) for k, part in enumerate(parts)], text

    return sorted(texts, key=key)


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a terminal does not obey them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def option(name: str) -> str:
    """A data option, for a message that may reach either kind of caller."""
    return f"--{name} ({name}= in Python)"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(texts: Sequence[str], most: int = 12) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(quoted(text) for text in texts[:most]) + more
