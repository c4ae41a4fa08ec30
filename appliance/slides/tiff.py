"""The tiles of Aperio and plain tiled TIFF files, which decode far faster without OpenSlide."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
from PIL import TiffImagePlugin as Tiff
from pydicom import uid

from appliance.domain.geometry import Box, Rgb, Spacing
from appliance.slides.dicom.codecs import LARGEST_TILE_PX, Decoder
from appliance.slides.tiles import TiledLevel

VENDORS = ("aperio", "generic-tiff")
"""OpenSlide's names for the formats whose tiles lie on a plain grid."""

_RGB = 2
_YCBCR = 6
_JPEG = 7
_APERIO_JPEG_2000 = 33005
_CODINGS = {
    (_JPEG, _RGB): (uid.JPEGBaseline8Bit, "RGB"),
    (_JPEG, _YCBCR): (uid.JPEGBaseline8Bit, "YBR_FULL_422"),
    (_APERIO_JPEG_2000, _RGB): (uid.JPEG2000, "RGB"),
}
_BIG_TIFF = 43


def tiled_directories(file: BinaryIO) -> dict[Box, Mapping[int, Any]]:
    """The tags of the first tiled image of each size."""
    found: dict[Box, Mapping[int, Any]] = {}
    for tags in _directories(file):
        if Tiff.TILEOFFSETS in tags:
            found.setdefault(Box(0, 0, tags[Tiff.IMAGEWIDTH], tags[Tiff.IMAGELENGTH]), tags)
    return found


def tiff_level(file: BinaryIO, tags: Mapping[int, Any], spacing: Spacing) -> TiledLevel | None:
    """None where anything is unusual, such as another compression or an absent tile."""
    coding = _CODINGS.get(
        (tags.get(Tiff.COMPRESSION, 1), tags.get(Tiff.PHOTOMETRIC_INTERPRETATION, 0))
    )
    interleaved = tags.get(Tiff.PLANAR_CONFIGURATION, 1) == 1
    if not (coding and interleaved and tags.get(Tiff.BITSPERSAMPLE) == (8, 8, 8)):
        return None
    bounds = Box(0, 0, tags[Tiff.IMAGEWIDTH], tags[Tiff.IMAGELENGTH])
    tile = Box(0, 0, tags[Tiff.TILEWIDTH], tags[Tiff.TILELENGTH])
    offsets = tags[Tiff.TILEOFFSETS]
    sizes = tags.get(Tiff.TILEBYTECOUNTS, ())
    columns = -(-bounds.width // tile.width)
    rows = -(-bounds.height // tile.height)
    whole = len(offsets) == len(sizes) == columns * rows and min(sizes) > 0
    if not whole or max(tile) > LARGEST_TILE_PX or max(sizes) > 8 * tile.area:
        return None
    decoder = Decoder(*coding, planar=False, tile=tile)
    tables = tags.get(Tiff.JPEGTABLES)

    def decode(index: int, reduction: int) -> Rgb:
        frame = os.pread(file.fileno(), sizes[index], offsets[index])
        # The tables are a stream of their own: its end marker and the tile's start marker go.
        return decoder.decode(tables[:-2] + frame[2:] if tables else frame, reduction)

    row, column = np.divmod(np.arange(len(offsets)), columns)
    return TiledLevel(spacing, bounds, tile, np.column_stack([column, row]) * tile[2:], decode)


def _directories(file: BinaryIO) -> Iterator[Mapping[int, Any]]:
    header = os.pread(file.fileno(), 16, 0)
    seen = set()
    if header[3] == _BIG_TIFF:  # Big-endian, which Pillow reads only in the classic form.
        return
    header = header if header[2] == _BIG_TIFF else header[:8]
    offset = Tiff.ImageFileDirectory_v2(header).next
    while offset and offset not in seen:
        seen.add(offset)
        file.seek(offset)
        tags = Tiff.ImageFileDirectory_v2(header)
        tags.load(file)
        yield tags
        offset = tags.next
