"""What a slide's report would say now, and the edits that change it."""

from functools import lru_cache

from sqlalchemy import select
from sqlalchemy.orm import Session

from appliance.analysis.predicting import Predictors
from appliance.analysis.revising import revised
from appliance.analysis.tiling import TilePool
from appliance.domain.corrections import Corrections, Draw, Edit, Erase, JudgeTls
from appliance.domain.edition import Edition
from appliance.domain.result import Result
from appliance.domain.slide import Clinical
from appliance.inference.registry import Registry
from appliance.reports.folder import read_result, read_summary
from appliance.reports.summary import Summary
from appliance.service.access.audit import Action
from appliance.service.access.roles import Permission, Principal
from appliance.service.errors import ConflictError
from appliance.service.lifecycle import SIGNED, State
from appliance.service.orders import Order
from appliance.service.outcomes import flags_of
from appliance.service.review.evidence import Evidence, Shelf
from appliance.service.site import Site
from appliance.service.tables import SlideRecord, Version

UNTOUCHED = Corrections()


def corrections_of(record: SlideRecord | Version) -> Corrections:
    return Corrections.model_validate(record.corrections)


def versions_of(session: Session, slide_id: str) -> list[Version]:
    query = select(Version).filter_by(slide_id=slide_id).order_by(Version.number)
    return list(session.scalars(query))


def unchanged_since(session: Session, slide_id: str, revision: int, lock: bool) -> SlideRecord:
    slide = SlideRecord.get(session, slide_id, lock)
    if slide.revision != revision:
        raise ConflictError(
            "This slide has changed since you saw it, so nothing was saved. Look, and try again."
        )
    return slide


class Drafts:
    def __init__(self, site: Site) -> None:
        self._site, self._shelf = site, Shelf(site.layout.reports)

    def evidence(self, slide: SlideRecord) -> Evidence:
        if slide.report is None:
            raise ConflictError(f"The slide is {slide.state}, and has no result.")
        return self._shelf.get(slide.report)

    def shown(self, slide: SlideRecord, only_released: bool = False) -> Summary:
        """A signed report stays as it was signed, whatever packs have been activated since."""
        if slide.status in SIGNED and not slide.is_changed and (issued := self._issued(slide)):
            return read_summary(self._site.layout.reports / issued.folder)
        summary = self.summary(slide, corrections_of(slide))
        return summary.as_released(Edition()) if only_released else summary

    def summary(self, slide: SlideRecord, corrections: Corrections) -> Summary:
        """Until somebody changes something, it is the machine's own, and no cell is read."""
        evidence = self.evidence(slide)
        clinical, is_touched = self._clinical(slide, corrections), corrections.findings != UNTOUCHED
        if not is_touched and clinical == evidence.summary.clinical:
            return evidence.summary

        def summarised() -> Summary:
            result = evidence.revised(corrections)[0] if is_touched else evidence.machine
            return Summary.of(self._estimated(result, clinical))

        key = (corrections.findings, clinical, self._activated())
        return evidence.kept("summary", summarised, key)

    def result(self, slide: SlideRecord, corrections: Corrections) -> Result:
        """The same numbers as `summary`, with every outline."""
        evidence, clinical = self.evidence(slide), self._clinical(slide, corrections)
        if corrections.findings != UNTOUCHED:
            return self._estimated(revised(evidence.machine, corrections, True)[0], clinical)
        machine = read_result(evidence.folder)
        return machine if clinical == machine.clinical else self._estimated(machine, clinical)

    def edit(self, slide_id: str, revision: int, edit: Edit, who: Principal) -> SlideRecord:
        slide = self._editable(slide_id, revision, who)
        corrections = corrections_of(slide).after(edit, len(self.evidence(slide).summary.tls))
        subject = ""
        match edit:
            case JudgeTls():
                subject = f"TLS {edit.number}"
            case Draw() | Erase():
                subject = edit.kind
        return self._save(slide, corrections, who, f"{edit.action} {subject}")

    def revert(self, slide_id: str, revision: int, who: Principal) -> SlideRecord:
        """To the latest version of this analysis, or else to the machine's result."""
        slide = self._editable(slide_id, revision, who)
        issued = self._issued(slide)
        return self._save(slide, corrections_of(issued) if issued else UNTOUCHED, who, "revert")

    def _editable(self, slide_id: str, revision: int, who: Principal) -> SlideRecord:
        who.require(Permission.REVIEW)
        with self._site.database.reading() as session:
            slide = unchanged_since(session, slide_id, revision, lock=False)
        if slide.state != State.ANALYSED:
            raise ConflictError(f"The slide is {slide.state}, so there is nothing to correct.")
        return slide

    def _issued(self, slide: SlideRecord) -> Version | None:
        with self._site.database.reading() as session:
            versions = versions_of(session, slide.id)
        is_current = versions and versions[-1].is_of_current_analysis(slide)
        return versions[-1] if is_current else None

    def _save(
        self, seen: SlideRecord, corrections: Corrections, who: Principal, what: str
    ) -> SlideRecord:
        """Measured first, so that a correction that cannot be measured is never stored."""
        summary, issued = self.summary(seen, corrections), self._issued(seen)
        is_as_issued = issued is not None and corrections == corrections_of(issued)
        with self._site.database.writing() as session:
            slide = unchanged_since(session, seen.id, seen.revision, lock=True)
            slide.corrections = corrections.model_dump(mode="json", exclude_defaults=True)
            slide.headlines = {name: each.value for name, each in summary.measurements.items()}
            slide.flags = list(flags_of(slide.headlines, summary.slide.synthetic))
            slide.revise()
            slide.is_changed = not is_as_issued
            self._site.audit.add(session, who.name, Action.EDIT, slide.id, what)
        return slide

    def _clinical(self, slide: SlideRecord, corrections: Corrections) -> Clinical:
        """Where the order and the header disagree, the pathologist must say."""
        ordered, stated = Order.of(slide).clinical, self.evidence(slide).stated_clinical
        return corrections.clinical or ordered.agreed_with(stated)

    def _activated(self) -> tuple[str, ...]:
        return Registry(self._site.settings.models).history()

    def _estimated(self, result: Result, clinical: Clinical) -> Result:
        settings = self._site.settings
        predictors = _predictors(Registry(settings.models), self._activated())
        return predictors.applied(result, clinical, TilePool(settings.threads))


@lru_cache(1)
def _predictors(registry: Registry, activated: tuple[str, ...]) -> Predictors:
    return Predictors(registry)
