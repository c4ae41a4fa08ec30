"""Issuing versions of a report. Each is written once, and posted in the same transaction."""

import json
import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import exists, select

from appliance.analysis.exhibits import with_exhibits
from appliance.domain.corrections import Corrections
from appliance.domain.edition import Edition, ReportStatus
from appliance.domain.errors import InputError, SlideRefusedError
from appliance.domain.result import Result
from appliance.reports import folder as files
from appliance.reports.dicom.objects import write_withdrawal
from appliance.reports.durable import sync_tree
from appliance.reports.fhir.bundle import as_text
from appliance.reports.fhir.retraction import superseding, withdrawal
from appliance.reports.geojson import write_regions
from appliance.service import tallies
from appliance.service.access.audit import Action
from appliance.service.access.roles import Permission, Principal
from appliance.service.database import insert_into, now
from appliance.service.delivery.outbox import dicom_files, post
from appliance.service.errors import ConflictError, DiskFullError
from appliance.service.intake.admission import files_of
from appliance.service.lifecycle import NEXT_STATUS, Match, State
from appliance.service.orders import Order
from appliance.service.review.drafts import (
    UNTOUCHED,
    Drafts,
    corrections_of,
    unchanged_since,
    versions_of,
)
from appliance.service.site import Site
from appliance.service.tables import FhirResource, SlideRecord, Version
from appliance.slides.opening import open_slide

MACHINE = Principal("lymphlens", "", frozenset())
ACTIONS = {
    ReportStatus.PRELIMINARY: Action.EXPORT,
    ReportStatus.FINAL: Action.SIGN,
    ReportStatus.AMENDED: Action.AMEND,
    ReportStatus.WITHDRAWN: Action.WITHDRAW,
}
LEAST_FREE_BYTES = 200_000_000
"""Signing goes on into the reserve that stops intake."""
IDLE_S = 2.0
PRELIMINARY_WITHIN = timedelta(days=2)
"""Turning `send_preliminary` on does not flood the record with old slides."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Signing:
    site: Site
    drafts: Drafts

    def obstacle(self, slide: SlideRecord) -> str | None:
        """Why it cannot be signed now."""
        if slide.state != State.ANALYSED:
            return f"The slide is {slide.state}, so it has no report to sign."
        if slide.match == Match.PENDING:
            return "The FHIR server has not yet answered who this patient is."
        if slide.match == Match.CONFLICT:
            return Order.of(slide).problem
        return None

    def sign(
        self,
        slide_id: str,
        revision: int,
        who: Principal,
        ticked: Collection[str] = (),
        reason: str = "",
    ) -> Version:
        """Final the first time, and amended after that, for which it needs a reason."""
        who.require(Permission.REVIEW)
        slide, earlier = self._seen(slide_id, revision)
        is_first = slide.status == ReportStatus.PRELIMINARY
        status = ReportStatus.FINAL if is_first else ReportStatus.AMENDED
        edition = _next_edition(slide, earlier, status, who, "" if is_first else reason)
        return self._report(slide, earlier, edition, corrections_of(slide), who, ticked)

    def withdraw(self, slide_id: str, revision: int, who: Principal, reason: str) -> Version:
        who.require(Permission.REVIEW)
        slide, earlier = self._seen(slide_id, revision)
        edition = _next_edition(slide, earlier, ReportStatus.WITHDRAWN, who, reason)
        if not earlier and slide.state != State.ANALYSED:
            raise ConflictError(f"The slide is {slide.state}, so it has no report to withdraw.")
        reports, latest = self.site.layout.reports, earlier[-1].folder if earlier else slide.report
        assert latest

        def write(folder: Path) -> None:
            bundle = json.loads((reports / latest / files.FHIR).read_bytes())
            (folder / files.FHIR).write_text(as_text(withdrawal(bundle, edition)), "utf-8")
            issued = [each for each in earlier if each.status != ReportStatus.WITHDRAWN]
            objects = {file for each in issued for file in dicom_files(each, reports)}
            write_withdrawal(sorted(objects), edition, folder / files.DICOM)

        analysis = slide.report or latest.partition("/")[0]
        return self._issue(slide, analysis, edition, corrections_of(slide), who, write)

    def issue_preliminaries(self) -> float:
        """The machine's own findings, once per analysis."""
        issued = exists().where(
            Version.slide_id == SlideRecord.id, Version.folder.startswith(SlideRecord.report + "/")
        )
        query = select(SlideRecord).filter_by(
            state=State.ANALYSED, status=ReportStatus.PRELIMINARY, is_changed=True
        )
        with self.site.database.reading() as session:
            recent = query.where(SlideRecord.queued_at > now() - PRELIMINARY_WITHIN, ~issued)
            slides = [slide for slide in session.scalars(recent) if not self.obstacle(slide)]
        for slide in slides:
            try:
                slide, earlier = self._seen(slide.id, slide.revision)
                edition = _next_edition(slide, earlier, ReportStatus.PRELIMINARY, MACHINE, "")
                self._report(slide, earlier, edition, UNTOUCHED, MACHINE, ())
            except InputError as error:  # It has changed meanwhile, or its files are damaged.
                log.warning("Slide %s has no preliminary version yet. %s", slide.id, error)
        return IDLE_S

    def _seen(self, slide_id: str, revision: int) -> tuple[SlideRecord, list[Version]]:
        with self.site.database.reading() as session:
            slide = unchanged_since(session, slide_id, revision, lock=False)
            return slide, versions_of(session, slide_id)

    def _report(
        self,
        slide: SlideRecord,
        earlier: Sequence[Version],
        edition: Edition,
        corrections: Corrections,
        who: Principal,
        ticked: Collection[str],
    ) -> Version:
        if obstacle := self.obstacle(slide):
            raise ConflictError(obstacle)
        result = self._illustrated(self.drafts.result(slide, corrections), slide)
        estimates = {name for name, each in result.predictions.items() if each.value is not None}
        if absent := set(ticked) - estimates:
            raise InputError(f"There is no estimate {', '.join(sorted(absent))} to release.")
        edition = replace(
            edition,
            comment=corrections.comment,
            corrections=corrections.in_words(len(self.drafts.evidence(slide).summary.tls)),
            ticked=tuple(sorted(set(ticked))),
        )
        previous = self.site.layout.reports / earlier[-1].folder if earlier else None

        def write(folder: Path) -> None:
            write_regions(result, folder / files.REGIONS)
            files.write_reports(result, folder, self.site.settings, edition, previous)
            if previous:
                new, old = (json.loads((f / files.FHIR).read_bytes()) for f in (folder, previous))
                (folder / files.FHIR).write_text(as_text(superseding(new, old)), "utf-8")

        assert slide.report
        return self._issue(slide, slide.report, edition, corrections, who, write)

    def _illustrated(self, result: Result, slide: SlideRecord) -> Result:
        """With close-ups of the TLS that now stand, if the slide is still there."""
        if paths := files_of(slide.id, self.site):
            with suppress(SlideRefusedError, OSError), open_slide(paths) as opened:
                return with_exhibits(result, opened) if opened.info == result.slide else result
        return result

    def _issue(
        self,
        seen: SlideRecord,
        analysis: str,
        edition: Edition,
        corrections: Corrections,
        who: Principal,
        write: Callable[[Path], None],
    ) -> Version:
        layout = self.site.layout
        if layout.free_bytes < min(LEAST_FREE_BYTES, layout.reserve_gb * 1e9):
            raise DiskFullError
        with layout.staged() as staged:
            write(staged)
            sync_tree(staged)
            bundle = (staged / files.FHIR).read_bytes()
            assert edition.issued_at
            version = Version(
                slide_id=seen.id,
                number=edition.number,
                status=edition.status,
                issued_at=edition.issued_at.replace(tzinfo=None),
                account=who.name,
                signer=edition.signer,
                reason=edition.reason,
                ticked=list(edition.ticked),
                corrections=corrections.model_dump(mode="json", exclude_defaults=True),
                folder=f"{analysis}/version-{edition.number}",
                digest=Version.digest_of(bundle),
            )
            self._commit(seen, version, staged, bundle)
        log.info("Report %s is %s, as version %s.", seen.id, edition.status, edition.number)
        return version

    def _commit(self, seen: SlideRecord, version: Version, staged: Path, bundle: bytes) -> None:
        ids = [entry["resource"]["id"] for entry in json.loads(bundle)["entry"]]
        with self.site.database.writing() as session:
            slide = unchanged_since(session, seen.id, seen.revision, lock=True)
            if session.get(Version, (slide.id, version.number)):
                raise ConflictError("Another version was issued just now; try again.")
            slide.status, slide.is_changed = version.status, False
            if version.status != ReportStatus.PRELIMINARY:
                slide.revision, slide.look_up_at = slide.revision + 1, None
            session.add(version)
            index = insert_into(session, FhirResource).on_conflict_do_nothing()
            session.execute(index, [{"id": key, "slide_id": slide.id} for key in sorted(ids)])
            post(session, version, self.site)
            tallies.add(session, "reports", version.status)
            detail = f"version {version.number}, SHA-256 {version.digest}"
            self.site.layout.publish(staged, version.folder)
            self.site.audit.add(session, version.account, ACTIONS[version.status], slide.id, detail)


def _next_edition(
    slide: SlideRecord,
    earlier: Sequence[Version],
    status: ReportStatus,
    who: Principal,
    reason: str,
) -> Edition:
    if status not in NEXT_STATUS[slide.status]:
        raise ConflictError(f"A report that is {slide.status} cannot become {status}.")
    if status in (ReportStatus.AMENDED, ReportStatus.WITHDRAWN) and not reason.strip():
        raise InputError(f"Give the reason why the report is {status}.")
    order, moment = Order.of(slide), datetime.now(UTC)
    return Edition(
        status=status,
        number=len(earlier) + 1,
        issued_at=moment.replace(microsecond=moment.microsecond // 1000 * 1000),
        signer=who.full_name,
        reason=reason.strip(),
        patient=order.patient,
        request=order.request,
    )
