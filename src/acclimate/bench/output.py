"""The two files that a user reads in the output folder: results.json and report.html."""

import logging
from collections.abc import Sequence
from pathlib import Path

from acclimate.bench import results
from acclimate.bench.experiment import Experiment
from acclimate.bench.page import write_report
from acclimate.bench.results import Result
from acclimate.errors import DataError
from acclimate.evaluation import SCENARIOS

log = logging.getLogger(__name__)

RESULTS, REPORT = "results.json", "report.html"


def shown(out: Path) -> list[Result]:
    """What the two files hold now. Files that are not a benchmark's are refused."""
    if (out / RESULTS).exists():
        return results.load(out / RESULTS, list[Result])
    if (out / REPORT).exists():
        raise DataError(f"{out / REPORT} would be overwritten; move it, or choose another --out")
    return []


def publish(common: Experiment) -> list[Result]:
    """All that is finished under these settings, beside the other data sets' latest results."""
    files = (common.out / common.folder).glob(f"*/{common.scores}/[!.]*.json")
    order = list(SCENARIOS)
    # A method is filed twice if it once trained alone and once shared another's model.
    unique = {
        (order.index(result.scenario), result.method, result.seed): result
        for result in (results.load(file, Result) for file in sorted(files))
    }
    found = results.with_gains([unique[key] for key in sorted(unique)])
    if found:
        others = [result for result in shown(common.out) if result.dataset != common.dataset]
        results.save(common.out / RESULTS, others + found)
        write_report(others + found, common.out / REPORT)
    return found


def tell_of_replaced(earlier: Sequence[Result], published: Sequence[Result]) -> None:
    def settings(result: Result) -> tuple[object, ...]:
        return Path(result.folder).parent, result.split, result.shuffles, result.noise

    datasets, current = {each.dataset for each in published}, set(map(settings, published))
    gone = [each for each in earlier if each.dataset in datasets and settings(each) not in current]
    if gone:
        log.info(
            "%s and %s no longer show the results of other settings (%d). Their runs are kept: "
            "repeat that command to show them again.",
            *(RESULTS, REPORT, len(gone)),
        )
