"""The figures of Chae and Kim (2023): means and standard errors of three seeds, in percent."""

_DATASETS = ("rotated-mnist", "femnist")

_TABLE_1 = {  # worst and average on Rotated MNIST, then on FEMNIST
    "erm": ("74.5 ± 1.4", "93.6 ± 0.4", "62.4 ± 0.4", "79.1 ± 0.3"),
    "uw": ("80.3 ± 1.2", "95.1 ± 0.1", "65.7 ± 0.7", "80.3 ± 0.6"),
    "drnn": ("79.9 ± 0.7", "94.9 ± 0.1", "57.5 ± 1.7", "76.5 ± 1.2"),
    "dann": ("78.8 ± 0.3", "94.9 ± 0.1", "65.4 ± 1.0", "81.7 ± 0.3"),
    "mmd": ("82.4 ± 0.9", "95.3 ± 0.3", "62.4 ± 0.7", "79.8 ± 0.4"),
    "bn-adapt": ("78.0 ± 0.3", "94.4 ± 0.1", "65.7 ± 1.5", "80.0 ± 0.5"),
    "ttt": ("81.1 ± 0.3", "95.4 ± 0.1", "68.6 ± 0.4", "84.2 ± 0.1"),
    "arm": ("88.0 ± 0.8", "96.3 ± 0.4", "70.9 ± 1.4", "86.4 ± 0.3"),
    "cumsum": ("88.1 ± 0.3", "96.7 ± 0.1", "71.8 ± 0.2", "86.2 ± 0.0"),
    "uncertainty": ("91.0 ± 0.3", "97.2 ± 0.1", "73.5 ± 1.5", "87.8 ± 0.2"),
}
_TABLE_2 = {  # the averages that Table 1 lacks, on Rotated MNIST and on FEMNIST
    ("arm", "cycle"): ("90.5 ± 0.2", "74.9 ± 0.1"),
    ("arm", "always"): ("52.5 ± 1.9", "32.7 ± 4.5"),
    ("arm-online", "clean"): ("95.3 ± 0.1", "83.7 ± 0.1"),
    ("arm-online", "cycle"): ("89.1 ± 0.4", "73.6 ± 0.4"),
    ("arm-online", "always"): ("50.7 ± 1.6", "30.5 ± 4.3"),
    ("uncertainty", "cycle"): ("94.3 ± 0.5", "78.3 ± 0.4"),
    ("uncertainty", "always"): ("79.3 ± 3.8", "39.0 ± 2.0"),
}


def published(dataset: str, method: str, scenario: str, worst: bool = False) -> str | None:
    if dataset not in _DATASETS:
        return None
    column = _DATASETS.index(dataset)
    method = "uncertainty" if method == "section3" else method  # both stand for the paper's own
    if scenario == "clean" and method in _TABLE_1:
        return _TABLE_1[method][2 * column + (not worst)]
    if not worst and (method, scenario) in _TABLE_2:
        return _TABLE_2[method, scenario][column]
    return None
