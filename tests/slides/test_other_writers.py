"""Files as other people's software wrote them."""

import numpy as np
import pydicom
import pytest

from appliance.domain.geometry import Box
from appliance.slides.opening import open_slide


def test_googles_dicom_and_the_aperio_original_show_the_same_colours(data):
    sources = ("google-wsi2dcm-skin", "single-files/CMU-1-Small-Region.svs")
    crops = []
    for source in sources:
        with open_slide(data / "other-writers" / source) as slide:
            crops.append(slide.view(0.5).read(Box(900, 900, 1400, 1500)).astype(int))
    assert crops[0].std() > 30
    assert np.abs(crops[0] - crops[1]).mean() < 8


def test_jpeg_ls_without_an_offset_table_equals_the_uncompressed_file(data):
    files = data / "other-writers" / "single-files"
    with open_slide(files / "sm_image_jpegls_nobot.dcm") as slide:
        first = slide.levels[0].read(Box(0, 0, 10, 10), 1)
    assert (first == pydicom.dcmread(files / "sm_image.dcm").pixel_array[0]).all()


@pytest.mark.parametrize("codec", ["jpeg2000", "jpeg"])
def test_camelyon_levels_decode_to_pink_tissue_on_white(data, codec):
    path = (
        data
        / "other-writers"
        / "single-files"
        / f"multi_frame_{codec}_camelyon_challenge_image.dcm"
    )
    with open_slide(path, mpp=0.5) as slide:
        rgb = slide.view(0.5).read(slide.view(0.5).bounds).reshape(-1, 3)
    red, green, blue = rgb[(rgb[:, 1] < 170) & (rgb[:, 0] > 60)].mean(axis=0)
    assert min(red, blue) > green + 10
