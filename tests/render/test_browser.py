import os
import random
import shutil

import pytest

from caulk.overlap import check_overlap
from caulk.render import render

pytestmark = pytest.mark.heavy

QUIET = "gpu quic background-networking component-update sync"
WIDER_THAN_THE_WINDOW = "document.documentElement.scrollWidth > window.innerWidth"
# WCAG's contrast ratio, for every element that holds text, against the nearest background.
LOWEST_CONTRAST = """() => {
  const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(c => c / 255)
    .map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const paper = e => (c => c.endsWith(", 0)") ? paper(e.parentElement) : c)(
    getComputedStyle(e).backgroundColor);
  return Math.min(...[...document.querySelectorAll(".caulk :not(style)")]
    .filter(e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim()))
    .map(e => light(getComputedStyle(e).color) / light(paper(e)))
    .map(ratio => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, "install Chromium, or name it in $CHROMIUM"
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in QUIET.split()]
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        yield browser
        browser.close()


@pytest.fixture
def opened(browser, tmp_path):
    """Open HTML offline. Afterwards, nothing may have been fetched or complained of."""
    page, events, file = browser.new_page(offline=True), [], tmp_path / "report.html"
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))

    def open_(text):
        file.write_text(text, encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield open_
    page.close()
    assert set(events) == {file.as_uri()}


def background(page):
    return page.evaluate("getComputedStyle(document.querySelector('.caulk')).backgroundColor")


def test_it_reads_in_light_in_dark_on_a_phone_and_in_print(report, opened):
    page = opened(render(report, "html"))
    assert page.locator("img, script, a").count() == 0
    papers = []
    for media, scheme in (("screen", "light"), ("screen", "dark"), ("print", "dark")):
        page.emulate_media(media=media, color_scheme=scheme)
        assert page.evaluate(LOWEST_CONTRAST) >= 4.5
        papers.append(background(page))
    assert papers[0] == papers[2] == "rgb(255, 255, 255)" != papers[1]
    assert page.pdf().startswith(b"%PDF")
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 320, "height": 600})
    assert not page.evaluate(WIDER_THAN_THE_WINDOW)
    assert page.locator("h1").bounding_box()["y"] < 100


def test_pairs_stand_side_by_side_and_stack_on_a_phone(sample, opened):
    page = opened(render(sample("overlap"), "html"))

    def tops():
        return {page.locator(".side").nth(n).bounding_box()["y"] for n in (0, 1)}

    assert len(tops()) == 1
    page.set_viewport_size({"width": 375, "height": 600})
    assert len(tops()) == 2


def test_in_the_pipeline_all_text_lies_within_its_box(sample, opened):
    boxes = opened(render(sample("pipeline"), "html")).locator("svg g:has(rect)").all()
    assert len(boxes) == 7
    for box in boxes:
        frame = box.locator("rect").bounding_box()
        for text in (it.bounding_box() for it in box.locator("text").all()):
            for start, size in (("x", "width"), ("y", "height")):
                assert 0 <= text[start] - frame[start] <= frame[size] - text[size]


def test_100_000_matches_make_a_light_page(opened):
    draw = random.Random(0)
    texts = [" ".join(f"{draw.getrandbits(24):x}" for _ in range(12)) for _ in range(100_000)]
    copies = [text + " ps" * (n % 2) for n, text in enumerate(texts)]
    report = check_overlap({"text": texts}, {"text": copies}, text="text")
    assert report.pairs[0].near == 100_000
    page = opened(render(report, "html"))
    assert page.locator("*").count() < 3000
    assert page.locator(".pair:visible").count() == 20
    page.get_by_text("90 more pairs").first.click()
    assert page.locator(".pair:visible").count() == 110


def test_in_a_notebook_it_follows_the_notebooks_theme(sample, opened):
    shown = sample("clock")._repr_html_()
    page = opened(f'<meta charset="utf-8"><body data-jp-theme-light="false"><h1>Mine</h1>{shown}')
    assert background(page) != "rgb(255, 255, 255)"
    assert page.evaluate("getComputedStyle(document.querySelector('h1')).fontSize") == "32px"
