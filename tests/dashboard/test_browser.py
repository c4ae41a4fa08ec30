"""From the inbox to the pages, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from appliance.service.lifecycle import State
from tests.dicom_forms import changed, level, save
from tests.needs import program
from tests.served import Served

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def page():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        page, requested = browser.new_page(viewport={"width": 1440, "height": 900}), []
        page.on("request", lambda request: requested.append(request.url))
        yield page
        browser.close()
    assert all(url.startswith(("http://127.0.0.1:", "data:", "blob:")) for url in requested)


def expect_overview(page):
    picture = page.locator('[data-testid="stImage"] img')
    expect(picture).to_be_visible()
    expect(picture).not_to_have_js_property("naturalWidth", 0)


def test_the_demo_shows_its_slide_as_synthetic_and_header_text_stays_text(
    tmp_path, page, small_rgb
):
    markup = "<img alt> **b** [a](b)"
    with Served(tmp_path, "demo") as service:
        assert service.address in service.log.read_text()
        service.wait_for(State.ANALYSED)
        page.goto(service.address)
        save(service.layout.inbox, changed(level(small_rgb), PatientName=markup))
        expect(page.get_by_text(markup)).to_be_visible()
        assert page.locator("table img").count() == 0

        page.get_by_role("link", name="SYN-DEMO-A1").click()
        expect(page.get_by_text("This is a synthetic slide")).to_be_visible()
        expect_overview(page)
        page.get_by_text("Compartments", exact=True).click()
        expect(page.locator(".ll-key", has_text="Tumour epithelium")).to_be_visible()
        page.get_by_role("tab", name="Quality and files").click()
        with page.expect_download() as download:
            page.get_by_role("button", name="fhir.json").click()
        assert "DiagnosticReport" in download.value.path().read_text()


def test_every_sample_slide_goes_from_the_inbox_to_a_valid_report_and_a_page(
    tmp_path, page, data, validate_fhir
):
    with Served(tmp_path) as service:
        shutil.copytree(
            data / "slides", service.layout.inbox / "scans", copy_function=shutil.copyfile
        )
        service.wait_for(State.ANALYSED, 7)
        service.wait_for(State.HELD)
        reports = list(service.layout.reports.glob("*/fhir.json"))
        verdict = validate_fhir(*reports)
        assert (len(reports), verdict.returncode) == (7, 0), verdict.stdout
        for slide in service.store.worklist():
            page.goto(f"{service.address}/?slide={slide.id}")
            expected = "not H&E" if slide.state == State.HELD else "Lymphocyte density"
            expect(page.get_by_text(expected).first).to_be_visible()
            expect_overview(page)
