import shutil
import signal
import subprocess
import sys

import pytest

from appliance.service.lifecycle import State
from tests.dicom_forms import changed, concatenation, level, save
from tests.served import Served


def test_an_incomplete_slide_waits_and_no_patient_reaches_a_log_a_metric_or_a_name(
    tmp_path, small_rgb
):
    secret = {"PatientName": "Secret^Ann", "PatientID": "Secret1", "AccessionNumber": "Secret2"}
    first, last = concatenation(changed(level(small_rgb), **secret), 2)
    with Served(tmp_path) as service:
        save(service.layout.inbox / "Secret3", first)
        service.wait_for(State.WAITING)
        assert not list(service.layout.reports.iterdir())
        save(service.layout.inbox / "Secret3", last)
        service.wait_for(State.ANALYSED)
        assert service.metric("lymphlens_slides_total", outcome="analysed") == 1
        assert service.metric("lymphlens_tissue_mm2_total") > 0.1
        written = " ".join(map(str, service.layout.reports.rglob("*")))
        assert "fhir.json" in written
        assert "Secret" not in service.log.read_text() + service.metrics_text() + written

        assert service.get(service.address, headers={"Host": "rebound.example"}).status_code == 400
        second = [sys.executable, "-m", "appliance", "serve", "--data", service.layout.root]
        assert "Another LymphLens" in subprocess.run(second, capture_output=True, text=True).stderr


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_slides_under_way_survive_a_stop(tmp_path, synthetic_slide, small_rgb, how):
    with Served(tmp_path) as service:
        shutil.copytree(synthetic_slide, service.layout.inbox / "first")
        save(service.layout.inbox, *(level(small_rgb, name=str(number)) for number in range(3)))
        service.wait_for(State.ANALYSING)
        service.process.send_signal(how)
        assert service.process.wait(60) == (0 if how == signal.SIGTERM else -how)
        assert service.store.unfinished()
        service.kill()
        service.start()
        service.wait_for(State.ANALYSED, 4)
        assert service.metric("lymphlens_slides_total") == 4
        assert len(list(service.layout.reports.glob("*/result.json"))) == 4
        assert "Traceback" not in service.log.read_text()
