"""From the inbox to the signed report, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect

from appliance.service.store.lifecycle import State
from testkit.browser import chromium, sign_in
from testkit.cases import lobectomy, with_values
from testkit.dicom_forms import changed, level, save
from testkit.lab import svs
from testkit.needs import eventually
from testkit.peers import SYSTEM, Front, found, register
from testkit.served import Served


@pytest.fixture
def page():
    with chromium() as page:
        requested, errors = [], []
        page.context.on("request", lambda request: requested.append(request.url))
        page.on("websocket", lambda socket: requested.append(socket.url.replace("ws", "http", 1)))
        page.on("pageerror", errors.append)
        page.on(
            "console", lambda said: "Content Security" in said.text and errors.append(said.text)
        )
        yield page
    assert all(url.startswith(("http://127.0.0.1:", "data:", "blob:")) for url in requested)
    assert not errors


def expect_tiles(page, kind):
    expect(page.locator(f'.ll-map img.leaflet-tile-loaded[src*="/{kind}/"]').first).to_be_visible()


def headline(page, label):
    tiles = page.locator(".st-key-panel .ll-tile")
    return tiles.filter(has=page.get_by_text(label, exact=True))


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_pathologist_checks_corrects_and_signs_a_real_slide(tmp_path, page, data, fhir):
    with (
        Front(fhir) as front,
        Served(tmp_path, fhir={"url": front.url}, patient_id_system=SYSTEM) as service,
    ):
        register(fhir, "SAMPLE-5")
        scan = data / "slides" / "kidney-aggregates"
        shutil.copytree(scan, service.layout.inbox / "scan", copy_function=shutil.copyfile)
        (slide,) = service.wait_for(State.ANALYSED)
        sign_in(page, service, "pathologist", f"/open?accession={slide.accession}")
        assert page.url.endswith(f"/case?slide={slide.id}")
        expect_tiles(page, "image")

        page.get_by_role("button", name="TLS 1").click()
        expect(button(page, "Reject")).to_be_visible()
        scale = page.locator(".ll-scale").get_attribute("style")
        density = headline(page, "TLS density").locator("b").inner_text()
        button(page, "Reject").click()
        expect(headline(page, "TLS density")).to_contain_text(f"Machine: {density}")
        expect(headline(page, "TLS density").locator("b")).not_to_have_text(density)
        if slide.role != "tumour":
            page.get_by_role("radio", name="Tumour", exact=True).click()
            eventually(lambda: not service.worklist.slide(slide.id).not_counted)
            expect(page.get_by_text("Not counted.")).to_have_count(0)
        page.get_by_role("radio", name="Biopsy").click()
        eventually(lambda: service.worklist.slide(slide.id).case.facts)
        button(page, "Heat map").click()
        expect_tiles(page, "heat")
        assert page.locator(".ll-scale").get_attribute("style") == scale
        button(page, "40×").click()
        expect_tiles(page, "cells")

        assert not found(fhir, "DiagnosticReport")
        button(page, "Sign").click()
        button(page, "Sign and release").click()
        (report,) = eventually(lambda: found(fhir, "DiagnosticReport"))
        (count,) = found(fhir, "Observation", code="tls-count")
        assert (report["status"], report["resultsInterpreter"][0]["display"]) == (
            "final",
            "Test pathologist",
        )
        assert count["valueQuantity"]["value"] == slide.headlines["tls_count"] - 1
        page.get_by_role("tab", name="Record").click()
        expect(page.get_by_text("FHIR delivered")).to_be_visible()


def test_the_demo_from_its_one_time_password_through_every_page(tmp_path, page, small_rgb):
    markup = "<img alt> **b** [a](b)"
    with Served(tmp_path, "demo") as service:
        (slide,) = service.wait_for(State.ANALYSED)
        sign_in(page, service, name="demo", password=service.first_password)
        save(service.layout.inbox, changed(level(small_rgb), PatientName=markup))
        expect(page.get_by_text(markup)).to_be_visible()
        assert page.locator(".ll-case img").count() == 0
        page.get_by_role("link", name="SYN-DEMO-A1").click()
        expect(page.get_by_text("This is a synthetic slide")).to_be_visible()

        button(page, "Leave out").click()
        frame = page.locator(".ll-map").bounding_box()
        x, y = frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] / 2
        for corner in ((x - 150, y - 60), (x - 50, y - 60), (x - 100, y + 60)):
            page.mouse.click(*corner)
        page.keyboard.press("Enter")
        expect(page.get_by_text("tissue left out.")).to_be_visible()

        address, colleague = f"/api/slides/{slide.id}", service.client("pathologist")
        edit = {"revision": slide.revision + 1, "edit": {"action": "comment", "text": markup}}
        colleague.post(f"{address}/corrections", json=edit).raise_for_status()
        expect(page.get_by_role("textbox", name="Comment")).to_have_value(markup)
        page.get_by_role("tab", name="Record").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="report.pdf").click()
        assert download.value.path().read_bytes().startswith(b"%PDF")

        for name, text in (("Cohort", "Drift by scanner"), ("Operations", "Audit trail")):
            page.get_by_role("link", name=name).click()
            expect(page.get_by_text(text, exact=True)).to_be_visible()
        service.accounts.revoke("demo")
        expect(button(page, "Sign in")).to_be_visible()
        assert "ERROR" not in service.log.read_text()


def test_every_sample_slide_has_a_valid_report_and_a_page_that_a_viewer_cannot_change(
    tmp_path, page, data, validate_fhir
):
    with Served(tmp_path) as service:
        shutil.copytree(
            data / "slides", service.layout.inbox / "scans", copy_function=shutil.copyfile
        )
        slides = [*service.wait_for(State.ANALYSED, 7), *service.wait_for(State.HELD)]
        reports = list(service.layout.reports.glob("*/fhir.json"))
        verdict = validate_fhir(*reports)
        assert (len(reports), verdict.returncode) == (7, 0), verdict.stdout
        sign_in(page, service, "viewer")
        for slide in slides:
            page.goto(f"{service.address}/?slide={slide.id}")
            expected = "not H&E" if slide.state == State.HELD else "TLS density"
            expect(page.get_by_text(expected).first).to_be_visible()
            expect_tiles(page, "image")
            assert [button(page, name).count() for name in ("Sign", "Add TLS", "Try again")] == [
                0
            ] * 3


def test_a_lobectomy_is_signed_amended_and_withdrawn_on_its_page(tmp_path, page, front, open_lab):
    given = {"fhir": {"url": front.url}, "patient_id_system": SYSTEM}
    register(front.fhir, "PA")
    lab = open_lab(**given)
    lab.analysis.result = with_values(
        lab.analysis.result, tumour_area=50.0, til_density=600.0, intraepithelial_til_density=200.0
    )
    slides = lobectomy(lab)
    svs(lab.inbox / "late.svs")
    (late,) = (each for each in lab.wait() if each.label == "late.svs")
    lab.work()

    def issue(opening, submit, status, reason=None):
        button(page, opening).click()
        if reason:
            page.get_by_role("dialog").get_by_role("textbox").fill(reason)
        button(page, submit).click()
        eventually(lambda: [each["status"] for each in front.reports()][-1:] == [status])
        expect(page.get_by_role("dialog")).to_have_count(0)
        return front.reports()[-1]["conclusion"]

    with Served(tmp_path, analyse=False, **given) as service:
        sign_in(page, service, "pathologist")
        page.get_by_role("link", name="SA", exact=True).click()
        expect(page.get_by_text("Slides counted: 5 of 25")).to_be_visible()
        for name, count in (("Recut", 4), ("Tumour", 5)):
            page.locator(f'tr[data-slide="{slides["A5"].id}"]').get_by_role(
                "button", name=name
            ).click()
            expect(page.get_by_text(f"Slides counted: {count} of 25")).to_be_visible()
        page.get_by_role("radio", name="Adenocarcinoma").click()
        eventually(lambda: lab.fresh(slides["A1"]).clinical.histology)
        assert "Slides counted: 5 of 25" in issue("Sign", "Sign and release", "final")

        page.goto(f"{service.address}/case?slide={late.id}")
        expect(button(page, "Sign")).to_be_disabled()
        button(page, "Assign").click()
        page.get_by_label("Patient id").fill("PA")
        page.get_by_label("Accession").fill("SA")
        button(page, "Assign the slide").click()
        expect(page.locator(".ll-siblings")).to_be_visible()
        page.get_by_role("button", name="Case").click()
        expect(page.get_by_text("The case has changed since it was signed")).to_be_visible()
        expect(button(page, "Amend")).to_be_enabled()
        assert "Slides counted: 6 of 26" in issue("Amend", "Sign and release", "amended", "Late")
        assert "Wrong" in issue("Withdraw", "Withdraw the report", "entered-in-error", "Wrong")
        assert len(found(front.fhir, "DiagnosticReport")) == 1

        lab.edit(slides["A1"], action="clinical", histology="luad", specimen="resection")
        assert lab.shown(slides["A1"]).predictions["pdl1"].value is not None
        button(page, "Sign out").click()
        for number, query in enumerate(
            (f"slide={slides['A1'].id}", f"case={slides['A1'].case_id}")
        ):
            if number:
                page.goto(f"{service.address}/case?{query}")
            else:
                sign_in(page, service, "viewer", f"/case?{query}")
            expect(page.locator(".ll-siblings, .ll-slides")).to_be_visible()
            page.get_by_role("tab", name="Estimates").click()
            expect(page.get_by_text("No signer has released it.")).to_have_count(2)
        assert "ERROR" not in service.log.read_text()
