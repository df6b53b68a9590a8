import shutil

import pytest
from click.testing import CliRunner

from precomp_cli.main import commands
from tests.labelled import built, people, things

SCRIPT = "<script>alert(1)</script>"
BREAKOUT = '</style></pre>"><img src=x onerror=alert(2)>猫'
QUIET = "disable-gpu disable-quic no-first-run disable-background-networking "
QUIET += "disable-component-update disable-sync"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        flags = [f"--{flag}" for flag in QUIET.split()]
        yield driver.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of the dataset in `out`. Afterwards, nothing else must have happened."""
    file, page, events = tmp_path / "page.html", browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(what))
    page.on(
        "request", lambda request: request.url.startswith("data:") or events.append(request.url)
    )

    def opened():
        result = CliRunner().invoke(
            commands, ["inspect", str(tmp_path / "out"), "--html", str(file)]
        )
        assert result.exit_code == 0, result.stderr
        page.goto(file.as_uri())
        return page

    yield opened
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert events == [file.as_uri()]
    page.close()


def test_overlays_switch(show, tmp_path):
    built(people(tmp_path / "src"), limit=2)
    page = show()
    card = page.locator(".gallery figure").first
    before = card.screenshot()
    assert card.get_by_alt_text("keypoints").is_visible()
    assert not card.get_by_alt_text("heatmaps").is_visible()
    page.get_by_label("heatmaps").check()
    page.get_by_label("keypoints").uncheck()
    assert card.get_by_alt_text("heatmaps").is_visible()
    assert not card.get_by_alt_text("keypoints").is_visible()
    assert card.screenshot() != before
    assert page.locator(".chart", has_text="Labels of each joint").locator("tr").count() == 19


def test_names_stay_text(show, tmp_path):
    src = things(tmp_path / "src", names=(SCRIPT, "b", BREAKOUT, f"unused {SCRIPT}"))
    for file in src.glob("*/*.png"):
        file.rename(file.with_suffix(".<b onclick=x>.png"))
    for file in src.glob("*/labels.json"):
        file.write_text(file.read_text().replace(".png", ".<b onclick=x>.png"))
    built(src, recipe="yolov2", limit=6)
    page = show()
    for place in (".chart th", ".legend li"):
        for name in (SCRIPT, BREAKOUT):
            assert page.locator(place).get_by_text(name, exact=True).is_visible()
    assert f"unused {SCRIPT}" in page.locator(".warnings").inner_text()
    assert BREAKOUT in page.locator("pre").inner_text()
    assert ".<b onclick=x>.png" in page.locator(".gallery figcaption").first.inner_text()
    assert page.locator("script, b, [onerror], [onclick]").count() == 0
    tag = page.locator(".tag", has_text="<script>").first
    assert tag.is_visible()
    page.get_by_label("class names").uncheck()
    assert not tag.is_visible()
