"""A data folder of release 0.1.0 opens whole, and its pending slides still run."""

import json
import shutil
import sqlite3
from contextlib import closing

from appliance.domain.slide import opaque_id
from appliance.reports.folder import write_result
from appliance.service import tallies
from appliance.service.database import Database, sqlite_url
from appliance.service.lifecycle import State
from appliance.service.queue import Queue
from tests.dicom_forms import level, save
from tests.lab import BLANK

THEN = "2026-12-01 08:00:00.000000"


def test_the_first_releases_store_and_reports(tmp_path, open_lab, synthetic_result):
    root, ids = tmp_path / "data", {}
    (root / "state").mkdir(parents=True)
    with Database(sqlite_url(root / "state" / "store.sqlite")) as database:
        database.migrate("0001")
    with closing(sqlite3.connect(root / "state" / "store.sqlite")) as old, old:
        for state, folder in (("ANALYSED", "a"), ("QUEUED", "inbox/a"), ("ANALYSING", "c")):
            file = save(root / "inbox" / folder, dataset := level(BLANK, name=state)) / "IM0"
            ids[state] = key = opaque_id(dataset.SeriesInstanceUID)
            stamp = (file.stat().st_size, file.stat().st_mtime_ns)
            old.execute(
                "INSERT INTO inbox_files VALUES (?,?,?,?,256,'c','p')",
                (f"{folder}/IM0", *stamp, key),
            )
            report = f"{key}-1" if state == "ANALYSED" else None
            old.execute(
                "INSERT INTO slides VALUES (?,?,1,'f',1,'','','P1','Öz, Ann','S1',?,?,?,?,?)",
                (key, state, state, THEN, THEN, report, json.dumps({"tls_count": 1})),
            )
        old.execute(
            "INSERT INTO runs VALUES (1,?,'ANALYSED','',2.0,1.5,'CPU',?)", (ids["ANALYSED"], THEN)
        )
    write_result(synthetic_result, folder := root / "reports" / f"{ids['ANALYSED']}-1")
    for later in ("dicom", "close-ups"):
        shutil.rmtree(folder / later)
    for later in ("report.pdf", "source.json", "thumbnail.jpg"):
        (folder / later).unlink()

    lab = open_lab()
    with lab.site.database.reading() as session:
        assert tallies.read(session)["slides"] == {("analysed", ""): 1}
    Queue(lab.site.database, 60).take_over()
    lab.work()
    assert [(s.state, s.generation) for s in lab.wait()] == [(State.ANALYSED, 1)] * 3
    slide = lab.worklist.slide(ids["ANALYSED"])
    assert slide.headlines["tumour_area"] == synthetic_result.numbers()["tumour_area"]
    assert len(lab.worklist.page("ÖZ")) == len(lab.worklist.case(slide.case_id)) == 3
    assert lab.arrive("NEW", PatientID="P1", AccessionNumber="S1").case_id == slide.case_id
    assert lab.edit(slide, action="reject", number=1).headlines["tls_count"] == 0
    assert (lab.site.layout.reports / lab.sign(slide).folder / "report.pdf").exists()
