"""Send, sign and amend slides while the service, its workers, its peers and its disk fail.

It needs root, to mount the small disk that it fills.
"""

import random
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx2

from appliance.domain.errors import TryLaterError
from appliance.domain.slide import opaque_id
from appliance.slides.synthetic.drawing import draw_section
from testkit.dicom_forms import level, save
from testkit.needs import eventually, require
from testkit.peers import SYSTEM, Front, found, medplum, register, storescu
from testkit.served import Served

DISK_MB, RESERVE_GB = 1000, 0.05
AMEND_ONE_IN = 5
OUTAGE_S = (2, 5)


@contextmanager
def small_disk(folder):
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", f"size={DISK_MB}m", "tmpfs", folder]
    require(subprocess.run(command, capture_output=True).returncode == 0, "mounting needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


class Faults:
    def __init__(self, service, front, postgres, seed):
        self.service, self.front, self.postgres = service, front, postgres
        self.workers = [service.worker(), service.worker()] if postgres else []
        self.random, self.done = random.Random(seed), Counter()

    def plan(self, kills, outages):
        killing = [self.kill_service, self.kill_worker] if self.workers else [self.kill_service]
        stopping = [
            self.stop_fhir,
            self.fill_disk,
            *([self.stop_database] if self.postgres else []),
        ]
        faults = [killing[n % len(killing)] for n in range(kills)] + stopping * outages
        return self.random.sample(faults, len(faults))

    def strike(self, fault):
        time.sleep(self.random.uniform(0, 3))
        fault()
        self.done[fault.__name__.replace("_", " ")] += 1

    def kill_service(self):
        self.service.kill()
        self.service.start()

    def kill_worker(self):
        self.workers.pop(0).kill()
        self.workers.append(self.service.worker())

    def stop_fhir(self):
        self.front.__exit__()
        time.sleep(self.random.uniform(*OUTAGE_S))
        self.front.__enter__()

    def stop_database(self):
        self.postgres.stop()
        time.sleep(self.random.uniform(*OUTAGE_S))
        self.postgres.start()
        # A worker that was starting has given up, and its supervisor would start it again.
        self.workers = [w if w.process.poll() is None else w.spawn() for w in self.workers]

    def fill_disk(self):
        ballast = self.service.layout.root / "ballast"
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 22))
        time.sleep(self.random.uniform(*OUTAGE_S))
        ballast.unlink()


def send(service, scanner, file, by_stow):
    """As a scanner does: again and again, until it is acknowledged."""

    def attempt():
        if not by_stow:
            answer = storescu(service.settings.dicom_port, file)
            return "Store Response (Success)" in answer.stdout + answer.stderr
        content = b"--b\r\nContent-Type: application/dicom\r\n\r\n%b\r\n--b--" % file.read_bytes()
        headers = {"Content-Type": "multipart/related; boundary=b"}
        with suppress(httpx2.TransportError):
            return (
                scanner.post("/dicomweb/studies", content=content, headers=headers).status_code
                == 200
            )

    eventually(lambda: attempt() or time.sleep(0.3), 300)


def is_amended(accession):
    return int(accession.removeprefix("SYN-")) % AMEND_ONE_IN == 0


def sign_out(http, finished):
    while not finished.wait(0.5):
        with suppress(httpx2.HTTPError):
            for row in http.get("/api/cases", params={"limit": 500}).raise_for_status().json():
                address = f"/api/cases/{row['id']}"
                seen = {"revision": row["revision"]}
                if row["status"] == "preliminary":
                    http.post(f"{address}/sign", json=seen)
                elif row["status"] == "final" and is_amended(row["accession"]):
                    http.post(f"{address}/amend", json=seen | {"reason": "Fault run"})


def problems_of(service, front, expected):
    """`expected` has the statuses that the report of each slide's case must have."""
    problems, sent, slides = (
        [],
        {},
        {slide.id: slide for slide in service.worklist.page(limit=10**6)},
    )
    for each in front.reports():
        sent.setdefault(each["subject"]["identifier"]["value"], []).append(each["status"])
    held = [
        (r["subject"]["identifier"]["value"], r["status"])
        for r in found(front.fhir, "DiagnosticReport")
    ]
    for key, statuses in expected.items():
        patient = slides[key].patient_id
        facts = {
            "report folders": (len(list(service.layout.reports.glob(f"{key}-*/result.json"))), 1),
            "versions": (
                [version.status for version in service.worklist.versions(slides[key].case)],
                statuses,
            ),
            "transactions": (sent.get(patient), statuses),
            "on the server": (
                [status for whose, status in held if whose == patient],
                statuses[-1:],
            ),
        }
        problems += [
            f"{key}: {name} {got}, not {want}" for name, (got, want) in facts.items() if got != want
        ]
    if (
        len(list(service.layout.reports.iterdir())) != 2 * len(expected)
        or slides.keys() != expected.keys()
    ):
        problems.append("There are slides or folders that nobody sent.")
    if service.site.audit.verify().broken_at:
        problems.append("The audit trail is broken.")
    return problems + [line for line in service.log.read_text().splitlines() if '"ERROR"' in line]


def fault_run(folder, postgres, slides, kills, outages, seed):
    """On PostgreSQL with two workers or, without `postgres`, as one process on SQLite."""
    rgb, files, expected = draw_section(1500, 1100, seed=1).rgb, [], {}
    for number in range(slides):
        files.append(save(folder / str(number), dataset := level(rgb, name=str(number))) / "IM0")
        statuses = ["final", "amended"] if is_amended(dataset.AccessionNumber) else ["final"]
        expected[opaque_id(dataset.SeriesInstanceUID, dataset.PatientID)] = statuses
    settings = {"min_free_gb": RESERVE_GB, "lease_seconds": 5, "threads": 1}
    settings["patient_id_system"] = SYSTEM
    settings |= {"database": postgres.new_database(), "analyse": False} if postgres else {}
    with (
        small_disk(folder / "data"),
        medplum() as fhir,
        Front(fhir) as front,
        Served(folder, fhir={"url": front.url}, **settings) as service,
        ThreadPoolExecutor(2) as aside,
    ):
        for number in range(slides):
            register(fhir, f"SYNTHETIC-{number}")
        faults, finished = Faults(service, front, postgres, seed), threading.Event()
        scanner, signing = (
            service.client("scanner"),
            aside.submit(sign_out, service.client("pathologist"), finished),
        )

        def is_delivered():
            with suppress(TryLaterError):
                cases = [case.id for case in service.worklist.cases(limit=slides)]
                states = [entry.state for entry in service.worklist.deliveries(cases)]
                return states == ["delivered"] * sum(map(len, expected.values())) or time.sleep(0.5)

        try:
            plan = faults.plan(kills, outages)
            for turn, fault in enumerate(plan):
                striking = aside.submit(faults.strike, fault)
                for number in range(turn, slides, len(plan)):
                    send(service, scanner, files[number], by_stow=number % 2)
                    time.sleep(0.5)
                striking.result()
            with suppress(AssertionError):  # `problems_of` says what is missing.
                eventually(is_delivered, 120 + 3 * slides)
        finally:
            finished.set()
        signing.result()
        taken_over = sum(slide.job.takeovers for slide in service.worklist.page(limit=slides))
        tally = {
            "slides": len(expected),
            "versions": len(front.reports()),
            "taken over": taken_over,
        }
        return tally | faults.done | {"problems": problems_of(service, front, expected)}
