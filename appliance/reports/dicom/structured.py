"""The TID 1500 measurement report, and the note that rejects a withdrawn one."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.coding import Code

import appliance
from appliance.domain.case import CaseResult
from appliance.domain.measurements import Unit
from appliance.domain.regions import Tls
from appliance.domain.result import DISCLAIMER, Result
from appliance.domain.text import plain
from appliance.domain.version import VersionInfo
from appliance.reports import wording
from appliance.reports.dicom import codes
from appliance.reports.dicom.annotations import ring_px
from appliance.reports.dicom.source import MAKER, UTF8, SourceImage, derived_uid
from appliance.reports.fhir.codes import predicted_code

Roi: TypeAlias = hd.sr.ImageRegion | hd.sr.ImageRegion3D

Group: TypeAlias = hd.sr.MeasurementsAndQualitativeEvaluations
COMMENT = Code("121106", "DCM", "Comment")
DEVICE = hd.sr.CodedConcept("121007", "DCM", "Device")
NOT_ATTEMPTED = Code("114007", "DCM", "Measurement not attempted")
REJECTED = Code("113001", "DCM", "Rejected for Quality Reasons")
AREA = Code("42798000", "SCT", "Area")


def structured_report(source: SourceImage, previous: Sequence[Dataset] = ()) -> Dataset:
    """The report of one slide."""
    groups = [_whole_slide(source, source.version.remarks), *_estimates(source.result, source)]
    report = _document(source, [source.image], groups, previous, "report")
    return _with_groups(report, _all_tls(source))


def slide_groups(source: SourceImage, label: str) -> list[Dataset]:
    """What the report of a case holds of one slide that counts."""
    return [_whole_slide(source, [], f"Slide {label}")[0], *_all_tls(source, f" of slide {label}")]


def case_report(
    case: CaseResult,
    source: SourceImage,
    images: Sequence[Dataset],
    of_slides: Sequence[Dataset],
    previous: Sequence[Dataset],
) -> Dataset:
    """The report of a case, in the study of `source`."""
    sentences = [*source.version.remarks, wording.slides_line(case), *map(str, case.slides)]
    tracking = hd.sr.TrackingIdentifier(derived_uid(case.id, "case"), "Whole case")
    groups = [_measured(case, tracking, sentences), *_estimates(case, source)]
    return _with_groups(_document(source, images, groups, previous, "case report"), of_slides)


def rejection_note(objects: Sequence[Dataset], version: VersionInfo) -> Dataset:
    """A PACS that follows IHE's Imaging Object Change Management hides what this names."""
    seed = objects[0].SOPInstanceUID
    return hd.ko.KeyObjectSelectionDocument(
        objects,
        hd.ko.KeyObjectSelection(REJECTED, objects, description=plain(version.reason) or None),
        series_instance_uid=derived_uid(seed, "withdrawals"),
        series_number=9005,
        sop_instance_uid=derived_uid(seed, "withdrawal", version.nonce),
        instance_number=1,
        manufacturer=MAKER,
        specific_character_set=UTF8,
    )


def _document(
    source: SourceImage,
    images: Sequence[Dataset],
    groups: Sequence[Group],
    previous: Sequence[Dataset],
    name: str,
) -> Dataset:
    version = source.version
    device = hd.sr.DeviceObserverIdentifyingAttributes(derived_uid(MAKER), MAKER)
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(DEVICE, device)),
        codes.SLIDE_MICROSCOPY,
        groups,
    )
    signed = version.is_signed
    return hd.sr.Comprehensive3DSR(
        images,
        content,
        is_complete=signed,
        is_final=signed,
        is_verified=signed,
        verifying_observer_name=f"{_person(version.signer)}^" if signed else None,
        verifying_organization=source.image.get("InstitutionName") or "Pathology",
        previous_versions=previous or None,
        **source.instance(name, 9001),
    )


def _with_groups(report: Dataset, groups: Sequence[Dataset]) -> Dataset:
    """Added afterwards, or highdicom would copy, parse and search each of them again."""
    for group in groups:
        report.ContentSequence[-1].ContentSequence.append(group)
    return report


def _all_tls(source: SourceImage, of_slide: str = "") -> list[Dataset]:
    region = _regions(source)
    return [
        _tls(tls, region(ring_px(tls.outline_um, source)), source, of_slide)[0]
        for tls in source.result.tls
    ]


def _whole_slide(source: SourceImage, remarks: Sequence[str], name: str = "Whole slide") -> Group:
    tracking = hd.sr.TrackingIdentifier(source.uid("whole slide"), name)
    image = hd.sr.SourceImageForMeasurementGroup.from_source_image(source.image)
    return _measured(source.result, tracking, remarks, [image])


def _measured(
    found: Result | CaseResult,
    tracking: hd.sr.TrackingIdentifier,
    sentences: Sequence[str],
    images: Sequence[hd.sr.SourceImageForMeasurementGroup] | None = None,
) -> Group:
    measurements = found.measurements.values()
    group = Group(
        tracking,
        algorithm_id=hd.sr.AlgorithmIdentification(MAKER, appliance.__version__),
        measurements=[
            hd.sr.Measurement(codes.own(each.definition.code), each.value, codes.ucum(each.unit))
            for each in measurements
            if isinstance(each.value, int | float)
        ],
        # An absent number is a coded item, since readers built on highdicom fail on an empty one.
        qualitative_evaluations=[
            hd.sr.QualitativeEvaluation(
                codes.own(each.definition.code),
                codes.own(each.value) if each.value else NOT_ATTEMPTED,
            )
            for each in measurements
            if not isinstance(each.value, int | float)
        ],
        source_images=images,
    )
    reasons = dict.fromkeys(each.absent_reason for each in measurements if each.absent_reason)
    _comment(group, [f"{wording.clinical_line(found.clinical)}.", *reasons, *sentences, DISCLAIMER])
    return group


def _estimates(found: Result | CaseResult, source: SourceImage) -> list[Group]:
    groups = []
    for each in filter(source.version.releases, found.predictions.values()):
        assert each.value is not None
        name = codes.own(predicted_code(each.name))
        evidence = f"evidence-{each.evidence}"
        group = Group(
            hd.sr.TrackingIdentifier(source.uid(each.name), f"Estimate: {each.label}"),
            measurements=[hd.sr.Measurement(name, each.value, codes.ucum(Unit.PERCENT))],
            qualitative_evaluations=[
                hd.sr.QualitativeEvaluation(codes.own("evidence"), codes.own(evidence))
            ],
        )
        _comment(group, [f"An estimate from H&E of {each.predicts}.", f"{each.validation}."])
        groups.append(group)
    return groups


def _tls(
    tls: Tls, region: Roi, source: SourceImage, of_slide: str
) -> hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    figures = (
        (AREA, round(tls.area_um2 / 1e6, 5), Unit.MM2),
        (codes.own("tls-lymphocyte-count"), tls.lymphocyte_count, Unit.COUNT),
        (codes.own("tls-lymphocyte-density"), tls.lymphocytes_per_mm2, Unit.PER_MM2),
    )
    stated = {"tls": tls.maturity} | ({"tls-location": tls.location} if tls.location else {})
    return hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(source.uid(f"TLS {tls.number}"), f"TLS {tls.number}{of_slide}"),
        referenced_region=region,
        finding_type=codes.own("tls"),
        finding_category=codes.ABNORMAL,
        measurements=[hd.sr.Measurement(name, n, codes.ucum(unit)) for name, n, unit in figures],
        qualitative_evaluations=[
            hd.sr.QualitativeEvaluation(codes.own(name), codes.own(value))
            for name, value in stated.items()
        ],
    )


def _regions(source: SourceImage) -> Callable[[NDArray[np.float32]], Roi]:
    """In millimetres on the glass, as Slim expects; in pixels where the image has no place."""
    image = source.image
    if not source.is_placed:
        cited = hd.sr.SourceImageForRegion.from_source_image(image)
        return lambda ring: hd.sr.ImageRegion("POLYLINE", ring, cited, "VOLUME")
    origin = image.TotalPixelMatrixOriginSequence[0]
    spacing = source.result.slide.spacing
    on_glass = hd.spatial.ImageToReferenceTransformer(
        (origin.XOffsetInSlideCoordinateSystem, origin.YOffsetInSlideCoordinateSystem, 0),
        image.ImageOrientationSlide,
        (spacing.y_um / 1000, spacing.x_um / 1000),
    )
    return lambda ring: hd.sr.ImageRegion3D("POLYGON", on_glass(ring), image.FrameOfReferenceUID)


def _comment(group: Group, sentences: Sequence[str]) -> None:
    item = hd.sr.TextContentItem(COMMENT, plain(" ".join(sentences)), "CONTAINS")
    group[0].ContentSequence.append(item)


def _person(name: str) -> str:
    """A full name, which cannot be split with any certainty, as the first component of a name."""
    return plain(name.translate(str.maketrans("^=\\", "   ")))[:63]
