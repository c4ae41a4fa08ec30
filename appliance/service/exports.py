"""What leaves in bulk: the cohort's table, and corrections as training data."""

import csv
import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from sqlalchemy import select

from appliance.domain.edition import ReportStatus
from appliance.domain.measurements import CATALOGUE
from appliance.domain.regions import Region, RegionKind
from appliance.reports import folder as files
from appliance.reports.geojson import as_geojson, read_regions
from appliance.service.intake.admission import files_of
from appliance.service.lifecycle import SIGNED, State
from appliance.service.review.drafts import UNTOUCHED, corrections_of
from appliance.service.site import Site
from appliance.service.tables import SlideRecord, Version
from appliance.tables.reading import as_text

ROWS_AT_ONCE = 1000
IDENTITY = ("id", "accession", "patient_id", "label", "received_at", "status", "is_changed")
TAUGHT = (RegionKind.TLS, RegionKind.GERMINAL_CENTRE, RegionKind.LYMPH_NODE, RegionKind.IGNORE)

REPORTED = (SlideRecord.state == State.ANALYSED) & (SlideRecord.status != ReportStatus.WITHDRAWN)


def cohort_csv(site: Site) -> Iterator[str]:
    """What was not measured is empty. The mark at its start tells Excel that it is UTF-8."""
    yield "\ufeff" + _lines([(*IDENTITY, *CATALOGUE)])
    columns = [getattr(SlideRecord, name) for name in (*IDENTITY, "headlines")]
    query = select(*columns).where(REPORTED).order_by(SlideRecord.received_at)
    with site.database.reading() as session:
        rows = iter(session.execute(query.execution_options(yield_per=ROWS_AT_ONCE)))
        while batch := list(islice(rows, ROWS_AT_ONCE)):
            yield _lines(
                (*(as_text(str(each)) for each in identity), *map(values.get, CATALOGUE))
                for *identity, values in batch
            )


def annotations_zip(site: Site) -> bytes:
    """Its table names each slide relative to the data folder, and groups a case's slides."""
    query = select(Version, SlideRecord).join(SlideRecord, SlideRecord.id == Version.slide_id)
    with site.database.reading() as session:
        signed = session.execute(query.where(Version.is_latest(), Version.status.in_(SIGNED))).all()
    table, content = [("slide", "annotations", "group")], io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for version, slide in signed:
            is_current = version.is_of_current_analysis(slide)
            is_corrected = is_current and corrections_of(version).findings != UNTOUCHED
            if is_corrected and (paths := files_of(slide.id, site)):
                archive.writestr(name := f"{slide.id}.geojson", _outlines(version, site))
                table.append((str(paths[0].relative_to(site.layout.root)), name, slide.case_id))
        archive.writestr("annotations.csv", _lines(table).encode(errors="replace"))
    return content.getvalue()


def _outlines(version: Version, site: Site) -> str:
    """A TLS that was called mature has a centre that nobody outlined, so it teaches nothing."""
    folder, corrections = site.layout.reports / version.folder, corrections_of(version)
    spacing = files.read_summary(folder).slide.spacing
    kinds = (*TAUGHT, RegionKind.TUMOUR) if corrections.tumour else TAUGHT
    regions = read_regions(folder / files.REGIONS, spacing, kinds)
    unsure = corrections.mature - {n for r, n in regions if r.kind == RegionKind.GERMINAL_CENTRE}
    return as_geojson(
        (Region(RegionKind.IGNORE, r.outline_um) if n in unsure else r for r, n in regions), spacing
    )


def _lines(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
