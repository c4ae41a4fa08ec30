import subprocess
from dataclasses import replace

import pytest

from appliance.domain.result import DISCLAIMER
from appliance.domain.slide import Identity
from appliance.domain.version import ReportStatus, VersionInfo
from appliance.reports.pdf.page import Page
from testkit.documents import pdf_text
from testkit.needs import program


def render(result, version=None, **identity):
    slide = replace(result.slide, identity=Identity(**identity))
    return Page(replace(result, slide=slide), version or VersionInfo()).render(lambda _: True)


def test_the_page_has_every_measurement_the_versions_and_one_disclaimer(synthetic_result):
    text = pdf_text(render(synthetic_result, accession="S27-1"))
    for measurement in synthetic_result.measurements.values():
        assert f"{measurement.definition.label} {measurement}" in text
    assert all(part in text for part in ("S27-1", "not signed", "TLS 1", "synthetic slide"))
    assert all(model.sha256[:8] in text for model in synthetic_result.models)
    assert text.count(DISCLAIMER) == 1


def test_the_longest_texts_and_many_tls_still_make_one_page(synthetic_result):
    many = tuple(replace(synthetic_result.tls[0], number=n) for n in range(1, 80))
    version = VersionInfo(ReportStatus.AMENDED, 2, None, "Test signer", "why " * 500, "W" * 2000)
    text = pdf_text(render(replace(synthetic_result, tls=many), version, patient_name="N" * 5000))
    assert all(part in text for part in ("Amended, version 2", "6 largest of 79", DISCLAIMER))


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("<font>&amp;\x07x", "<font>&amp; x"),
        ("Łukasz", "Łukasz"),
        ("Иванова", "Иванова"),
        ("山田太郎", "山田太郎"),
        ("김희중", "김희중"),
        ("שרון", "שרון"),
        ("ሰ", "[U+1230]"),
    ],
)
def test_a_name_in_any_script_is_text(synthetic_result, name, shown):
    content = render(synthetic_result, patient_name=name)
    read = subprocess.run([program("pdftotext"), "-", "-"], input=content, capture_output=True)
    assert shown in read.stdout.decode()
