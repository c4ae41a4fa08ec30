"""The service's parts in the test's own process, on a clock that the test holds."""

import threading
from dataclasses import replace

import numpy as np
from fastapi.testclient import TestClient
from pydantic import TypeAdapter

from appliance.domain.choices import Role
from appliance.domain.corrections import Edit
from appliance.domain.slide import opaque_id
from appliance.reports.folder import write_result
from appliance.service.access.accounts import Accounts
from appliance.service.access.roles import Principal
from appliance.service.intake.admission import Intake
from appliance.service.outcomes import outcome_of
from appliance.service.running import Service
from appliance.service.web.app import web_app
from appliance.service.worker import Worker
from appliance.slides.dicom.header import read_header
from tests.dicom_forms import changed, level, save

PATHOLOGIST = Principal("pathologist", "Test pathologist", frozenset([Role.PATHOLOGIST]))
BLANK = np.full((256, 256, 3), 240, np.uint8)


class Reusing:
    """Gives every slide the findings of one analysed earlier, under the slide's own identity."""

    models = ()

    def __init__(self, result, settings):
        self.result, self.settings = result, settings

    def analyse(self, files, clinical, out, tick):
        identity = read_header(files[0]).identity
        key = opaque_id(identity.series_uid, identity.patient_id)
        slide = replace(self.result.slide, identity=identity, id=key)
        write_result(result := replace(self.result, slide=slide), out, self.settings)
        return outcome_of(result, 0.0)


class Lab:
    def __init__(self, site, result):
        self.site, self.inbox, self.now = site, site.layout.inbox, 0
        self.service, self.accounts = Service.of(site), Accounts(site, "test")
        self.worklist, self.analyst = self.service.worklist, Reusing(result, site.settings)
        self.restart()

    def restart(self):
        self.intake = Intake(self.site, self.service.reception.arriving)

    def wait(self, seconds=10):
        for _ in range(seconds):
            self.now += 1
            self.intake.step(self.now)
        return self.worklist.page(limit=1000)

    def work(self):
        worker = Worker("test", self.site, self.analyst, threading.Event())
        while worker.step() == 0:
            pass

    def arrive(self, name="TEST", **header):
        save(self.inbox, dataset := changed(level(BLANK, name=name), **header))
        self.wait()
        return self.worklist.slide(opaque_id(dataset.SeriesInstanceUID))

    def analysed(self, name="TEST", **header):
        slide = self.arrive(name, **header)
        self.work()
        return self.fresh(slide)

    def fresh(self, slide):
        return self.worklist.slide(slide.id)

    def edit(self, slide, **edit):
        checked, revision = TypeAdapter(Edit).validate_python(edit), self.fresh(slide).revision
        return self.service.drafts.edit(slide.id, revision, checked, PATHOLOGIST)

    def sign(self, slide, reason="", ticked=()):
        revision = self.fresh(slide).revision
        return self.service.signing.sign(slide.id, revision, PATHOLOGIST, ticked, reason)

    def withdraw(self, slide, reason="Wrong block"):
        revision = self.fresh(slide).revision
        return self.service.signing.withdraw(slide.id, revision, PATHOLOGIST, reason)

    def client(self, *roles, address="127.0.0.1", url="http://127.0.0.1"):
        headers = {}
        if roles:
            self.accounts.add(name := f"{roles[0]}-{len(self.accounts.all())}", roles)
            headers["Authorization"] = f"Bearer {self.accounts.new_token(name, 1)}"
        options = {"headers": headers, "follow_redirects": False, "client": (address, 50000)}
        return TestClient(web_app(self.service), url, **options)
