"""A slide that cannot be scored is refused with its cause, never scored in part."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from appliance.analysis.tiling import TilePool
from appliance.analysis.tissue import survey_slide
from appliance.domain.errors import Cause, SlideRefusedError
from appliance.slides.opening import open_slide
from testkit.dicom_forms import changed, concatenation, frames_of, level, listed, save, with_frames


def survey(source, mpp=None):
    with open_slide(source, mpp) as slide:
        return survey_slide(slide, TilePool())


def cause(source, mpp=None):
    with pytest.raises(SlideRefusedError) as refusal:
        survey(source, mpp)
    return refusal.value.cause


@pytest.fixture(scope="module")
def whole(tmp_path_factory, rgb):
    return (save(tmp_path_factory.mktemp("whole"), listed(level(rgb))) / "IM0").read_bytes()


@given(st.data())
def test_a_file_cut_anywhere_is_refused(tmp_path_factory, whole, data):
    end = data.draw(st.integers(132, 2500) | st.integers(132, len(whole) - 1))
    path = tmp_path_factory.mktemp("cut") / "slide.dcm"
    path.write_bytes(whole[:end])
    assert cause(path) == Cause.DAMAGED


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(132, 2600), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_garbled_header_is_refused_or_read_and_never_crashes(tmp_path_factory, whole, edits):
    garbled, path = bytearray(whole), tmp_path_factory.mktemp("garbled") / "slide.dcm"
    for place, value in edits:
        garbled[place] = value
    path.write_bytes(garbled)
    try:
        answer = survey(path).tissue.size
    except SlideRefusedError as refusal:
        answer = str(refusal)
    assert answer


def test_a_damaged_tile_is_not_read_as_grey(tmp_path, rgb):
    frames = frames_of(level(rgb))
    frames[5] = frames[5][: len(frames[5]) // 2]
    assert cause(save(tmp_path, with_frames(level(rgb), frames))) == Cause.DAMAGED


@pytest.mark.parametrize("missing", [0, 1, 2])
@pytest.mark.parametrize(("explicit", "counted"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("coarse", [False, True])
def test_any_missing_part_is_noticed(tmp_path, rgb, missing, explicit, counted, coarse):
    parts = concatenation(level(rgb), 3, explicit, counted)
    del parts[missing]
    assert cause(save(tmp_path, *parts, *[level(rgb, factor=4)] * coarse)) == Cause.INCOMPLETE


def test_sparse_glass_is_not_a_missing_part(tmp_path, rgb):
    section = rgb.copy()
    section[512:] = 250
    parts = concatenation(level(section), 3, explicit=True)[:2]
    assert survey(save(tmp_path, *parts, level(section, factor=4))).tissue[:30].mean() > 0.95


def test_an_incomplete_coarse_level_does_not_hide_tissue(tmp_path, rgb):
    coarse = concatenation(level(rgb, factor=2), 2, explicit=True)[0]
    assert survey(save(tmp_path, level(rgb), coarse)).tissue.mean() > 0.95


@pytest.mark.parametrize("field", ["PatientID", "PatientName", "AccessionNumber"])
def test_files_that_disagree_on_the_patient_are_never_joined(tmp_path, rgb, field):
    other = changed(level(rgb, factor=4), **{field: "ANOTHER"})
    assert cause(save(tmp_path, level(rgb), other)) == Cause.IDENTITY_CONFLICT


def test_copies_of_one_instance_that_disagree_on_the_patient(tmp_path, rgb):
    save(tmp_path, level(rgb), changed(level(rgb), PatientID="ANOTHER"))
    assert cause(tmp_path) == Cause.IDENTITY_CONFLICT


def test_a_folder_of_two_slides_is_ambiguous(tmp_path, rgb):
    assert cause(save(tmp_path, level(rgb), level(rgb, name="OTHER"))) == Cause.SEVERAL_SLIDES


@pytest.mark.parametrize(
    ("um", "expected"),
    [
        (0, Cause.NO_SCALE),
        (1000, Cause.UNBELIEVABLE_SCALE),
        (0.001, Cause.UNBELIEVABLE_SCALE),
        (1, Cause.TOO_COARSE),
    ],
)
def test_a_scale_that_cannot_be_used(tmp_path, rgb, um, expected):
    assert cause(save(tmp_path, level(rgb, um))) == expected
    assert survey(tmp_path, mpp=0.5).tissue.shape == (43, 57)


def test_an_enormous_slide_is_refused_before_memory_is_spent(tmp_path, rgb):
    huge = changed(
        listed(level(rgb)), TotalPixelMatrixColumns=4_000_000, TotalPixelMatrixRows=4_000_000
    )
    assert cause(save(tmp_path, huge)) == Cause.TOO_LARGE


def test_plain_images(tmp_path, rgb):
    Image.fromarray(rgb).save(tmp_path / "colour.png")
    Image.fromarray(rgb[..., 0]).save(tmp_path / "grey.png")
    Image.fromarray(np.dstack([rgb * 0, rgb[..., 0] * 0])).save(tmp_path / "clear.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "colour.png").read_bytes()[:9000])
    (tmp_path / "notes.txt").write_text("not a slide")
    assert cause(tmp_path / "colour.png") == Cause.NO_SCALE
    assert cause(tmp_path / "colour.png", float("nan")) == Cause.UNBELIEVABLE_SCALE
    assert cause(tmp_path / "grey.png", 0.5) == Cause.NOT_BRIGHTFIELD
    assert cause(tmp_path / "cut.png", 0.5) == Cause.DAMAGED
    assert cause(tmp_path / "notes.txt", 0.5) == Cause.NOT_A_SLIDE
    assert survey(tmp_path / "clear.png", 0.5).rgb.min() == 255
