"""The dashboard in Chromium, with 100,000 slides stored and a resection of 3 million cells.

Each figure is taken on a small store and a biopsy too, and again while an analysis runs.
"""

import shutil
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from statistics import median

import numpy as np
from sqlalchemy import insert

from appliance.service.database import now
from appliance.service.lifecycle import State
from appliance.service.tables import SlideRecord
from tests.browser import chromium, sign_in
from tests.needs import eventually
from tests.served import Served
from validation.data import BUILD, DATA
from validation.mosaic import mosaic
from validation.targets import report

STORED, RESECTION_MM, LEAST_CELLS = 100_000, 19, 3_000_000
TILES, REPEATS = 200, 3
LIMITS = {
    "worklist, s": 1,
    "first view, s": 2,
    "tile at the 95th percentile, s": 0.1,
    "correction, s": 1,
}
FIRST_VIEW = """() => {
  const tiles = [...document.querySelectorAll('.ll-map img[src*="/image/"]')];
  return tiles.length && tiles.every((tile) => tile.complete && tile.naturalWidth);
}"""
PANEL = "() => document.querySelector('.st-key-panel .ll-tiles')?.innerText"


def fill_store(service, like):
    """Copies of one row, three to a case, most of them signed."""
    row = {column.name: getattr(like, column.name) for column in SlideRecord.__table__.columns}
    rows = []
    for number in range(STORED):
        accession, moment = f"S{number // 3:06}", now() - timedelta(minutes=number // 3 + 600)
        own = {
            "id": str(number),
            "accession": accession,
            "case_id": accession,
            "label": f"{accession}-{number % 3}",
        }
        signed = {"status": "FINAL", "is_changed": False} if number > 300 else {}
        rows.append(
            row
            | own
            | signed
            | {"search": own["label"].lower(), "received_at": moment, "case_at": moment}
        )
    with service.site.database.writing() as session:
        session.execute(insert(SlideRecord), rows)


def until(page, act, condition, argument=None):
    started = time.perf_counter()
    act()
    page.wait_for_function(condition, arg=argument, polling=10)
    return time.perf_counter() - started


def shown(selector):
    return f"() => document.querySelector('{selector}')"


def tile_seconds(http, slide, info):
    """At places in the tissue, at every zoom, of the image and of every overlay."""
    places, seconds = np.random.default_rng(0), []
    for number in range(TILES):
        kind = ("image", "overlay/cells", "image", "overlay/heat", "image", "overlay/compartments")[
            number % 6
        ]
        zoom = int(places.integers(-1 if "cells" in kind else -6, 2))
        x, y = (
            places.uniform(0.2, 0.8, 2) * (info["width_px"], info["height_px"]) * 2.0**zoom / 512
        ).astype(int)
        started = time.perf_counter()
        http.get(f"/viewer/{slide.id}/{kind}/{zoom}/{x}/{y}").raise_for_status()
        seconds.append(time.perf_counter() - started)
    return float(np.percentile(seconds, 95))


def measure(service, slide, is_busy=False):
    service.kill()  # So that nothing of the slide is in memory.
    service.start()
    with chromium() as page:
        service.accounts.add(name := f"p{len(service.accounts.all())}", ["pathologist"])
        sign_in(page, service, name=name, password=service.accounts.reset_password(name))
        if is_busy:
            service.wait_for(State.ANALYSING)
        figures, rows = {}, shown(".ll-worklist tr[data-slide]")
        figures["whole page loaded, s"] = median(
            until(page, page.reload, rows) for _ in range(REPEATS)
        )
        page.wait_for_timeout(1000)
        link = page.locator(f'a[data-slide="{slide.id}"]')
        figures["first view, s"] = until(page, lambda: link.dispatch_event("click"), FIRST_VIEW)
        page.locator(".ll-gallery .ll-hot").first.wait_for()
        http = service.client("pathologist")
        info = http.get(f"/api/slides/{slide.id}").json()["result"]["slide"]
        figures["tile at the 95th percentile, s"] = tile_seconds(http, slide, info)
        corrections = []
        for _ in range(REPEATS):
            page.locator(".ll-gallery button").first.click()
            (judge := page.locator(".ll-card button").first).wait_for()
            changed = f"(before) => ({PANEL})() !== before"
            corrections.append(
                until(
                    page, lambda j=judge: j.dispatch_event("click"), changed, page.evaluate(PANEL)
                )
            )
            page.wait_for_timeout(2500)
        figures["correction, s"] = median(corrections)
        back = page.get_by_role("link", name="Worklist")
        figures["worklist, s"] = until(page, lambda: back.dispatch_event("click"), rows)
        (search := page.get_by_label("Search")).fill(slide.accession)
        only = "() => document.querySelectorAll('.ll-worklist tr[data-slide]').length < 3"
        figures["search, s"] = until(page, lambda: search.press("Enter"), only)
    assert not is_busy or service.worklist.states()[State.ANALYSING], "the analysis ended early"
    return figures


def analysed(service, folder):
    before = {slide.id for slide in service.worklist.page()}
    shutil.copytree(folder, service.layout.inbox / folder.name, copy_function=shutil.copyfile)

    def new():
        return [
            s for s in service.worklist.page() if s.id not in before and s.report
        ] or time.sleep(1)

    return eventually(new, 900)[0]


def main():
    with (
        tempfile.TemporaryDirectory(dir=BUILD) as folder,
        Served(Path(folder), lease_seconds=2) as service,
    ):
        runs = {
            "small": measure(
                service, biopsy := analysed(service, DATA / "slides" / "kidney-aggregates")
            )
        }
        resection = analysed(service, mosaic("20x", RESECTION_MM))
        fill_store(service, biopsy)
        runs["large"] = measure(service, resection)
        started, revision = time.perf_counter(), service.worklist.slide(resection.id).revision
        service.client("pathologist").post(
            f"/api/slides/{resection.id}/sign", json={"revision": revision}
        ).raise_for_status()
        figures = {
            "cells": resection.headlines["cell_count"],
            "large: signing, s": time.perf_counter() - started,
        }
        shutil.copytree(mosaic("20x", RESECTION_MM + 8), service.layout.inbox / "load")
        service.wait_for(State.ANALYSING)
        runs["busy"] = measure(service, resection, is_busy=True)
    for name, run in runs.items():
        figures |= {f"{name}: {what}": value for what, value in run.items()}
    figures |= {
        f"large over small: {what[:-3]}": runs["large"][what] / runs["small"][what]
        for what in LIMITS
    }
    return report(
        figures, {"cells": LEAST_CELLS}, {f"large: {what}": limit for what, limit in LIMITS.items()}
    )


if __name__ == "__main__":
    sys.exit(main())
