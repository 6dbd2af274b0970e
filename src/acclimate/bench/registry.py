"""Finding methods, data sets and scenarios by name, and which methods share a trained model."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from acclimate.bench.methods import METHODS, Method
from acclimate.errors import SettingError

FILE_NAME = re.compile(r"[^./\\][^/\\]{0,99}")


def look_up(names: str | Iterable[Any], known: Mapping[str, Any], what: str) -> list[Any]:
    """Names, perhaps as one text with commas, become what they name. Anything else is kept."""
    given = names.split(",") if isinstance(names, str) else names
    tidy = [each.strip().lower() if isinstance(each, str) else each for each in given]
    for name in tidy or [""]:
        if isinstance(name, str) and name not in known:
            raise SettingError(f"there is no {what} {name!r}; choose from {', '.join(known)}")
    return list(dict.fromkeys(known[each] if isinstance(each, str) else each for each in tidy))


def trainings_of(
    names: str | Iterable[str | Method] | None, preset: str
) -> dict[str, list[Method]]:
    """The methods, grouped by the model that they share, under the name of its first method."""
    if names is None or names == "all":
        names = [each for each in METHODS.values() if preset in each.presets] or METHODS
    methods = look_up(names, METHODS, "method")
    for method in methods:
        _check(method, preset)
    everyone = list(dict.fromkeys([*METHODS.values(), *methods]))
    name, count = Counter(each.name.lower() for each in everyone).most_common(1)[0]
    if count > 1:
        raise SettingError(
            f"two methods are named {name!r}; each needs its own name, and not a built-in one's"
        )
    groups = defaultdict(list)
    for method in methods:
        groups[next(each.name for each in everyone if each.trains == method.trains)].append(method)
    return groups


def _check(method: Any, preset: str) -> None:
    if not isinstance(method, Method):
        raise SettingError(f"a method is a name or a bench.Method(name, trains), not {method!r}")
    if not FILE_NAME.fullmatch(method.name):
        raise SettingError(
            "a method's name also names its files, so it has 1 to 100 characters, no slash and "
            f"no dot at the start; {method.name!r} will not do"
        )
    if preset not in method.presets:
        raise SettingError(
            f"{method.name} runs under the preset {' or '.join(method.presets)}, not {preset!r}"
        )
