import pytest

from acclimate import evaluate, read
from acclimate.evaluation.report import chart
from tests.evaluation.toys import NearestMean, sensors

AWKWARD = ["<b>", "$x$", r"$\nope$", "田中", "राम", "</svg><i>", "007", "a" * 300]


def evaluation(streams, size=60, **options):
    data = read(sensors(streams, size))
    rival = NearestMean(data, adapts=False)
    return evaluate(NearestMean(data), data, **{"against": rival, "shuffles": 1, **options})


def test_in_a_browser_ids_stay_text_nothing_is_fetched_and_a_phone_fits(browser_page, tmp_path):
    path = tmp_path / "report.html"
    result = evaluation(AWKWARD)
    result.to_html(path, title="<i>Sites</i>", intro="<script>document.body.remove()</script>")
    requests, complaints = [], []
    browser_page.on("request", lambda request: requests.append(request.url))
    browser_page.on("console", lambda message: complaints.append(message.text))
    browser_page.set_viewport_size({"width": 360, "height": 800})
    browser_page.goto(path.as_uri())

    assert (requests, complaints) == ([path.as_uri()], [])
    assert browser_page.inner_text("h1") == "<i>Sites</i>"
    assert browser_page.locator("i, script").count() == 0
    assert set(browser_page.locator("#streams tbody th").all_inner_texts()) == set(AWKWARD)
    assert set(AWKWARD[:-1]) <= set(browser_page.locator("svg text").all_text_contents())
    assert browser_page.locator("#scenarios tbody tr").count() == len(result.scenarios)
    assert browser_page.evaluate("document.documentElement.scrollWidth") == 360
    assert browser_page.locator("#scenarios").bounding_box()["width"] <= 360 - 32


def test_the_page_stays_small_with_ten_thousand_streams():
    result = evaluation([str(k) for k in range(10_000)], 2, scenarios="clean", against=None)
    assert len(result.to_html()) < 100_000


@pytest.mark.parametrize("scenario", ["cycle", "junk-half"])
def test_a_single_stream_of_a_few_samples_gets_a_page(scenario):
    assert "no interval" in evaluation(["only"], 6, scenarios=scenario).to_html()


def test_a_chart_is_reproducible_and_its_description_is_escaped():
    one, again = (chart(lambda axes: axes.plot([1, 2]), 'a "<b>"') for _ in range(2))
    assert one == again
    assert 'aria-label="a &#34;&lt;b&gt;&#34;"' in one
