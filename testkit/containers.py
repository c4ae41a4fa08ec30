"""Wrap compressed tiles as scanners do, quickly enough for slides of a resection's size."""

import struct
from typing import NamedTuple

import numpy as np
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from appliance.domain.geometry import Box, Spacing
from appliance.slides.synthetic.writing import TILE_PX, level_dataset

JPEG, APERIO_JPEG_2000 = 7, 33005
_TEXT, _SHORT, _LONG = 2, 3, 4


class Tiles(NamedTuple):
    """One level, row by row."""

    bounds: Box
    um: float
    frames: list[bytes]


def write_dicom(levels, folder, syntax=None, listed=False):
    """`syntax` is for frames that are JPEG 2000. `listed` gives each frame its own position."""
    for number, level in enumerate(levels):
        dataset = level_dataset(level.bounds, Spacing.square(level.um), level.frames, folder.name)
        if syntax:
            dataset.file_meta.TransferSyntaxUID = syntax
            dataset.PhotometricInterpretation = "YBR_ICT"
        if listed:
            dataset.DimensionOrganizationType = "TILED_SPARSE"
            groups, tag = _positions(level), Tag("PerFrameFunctionalGroupsSequence")
            dataset[tag] = RawDataElement(tag, "SQ", len(groups), groups, 0, False, True)
            dataset.set_original_encoding(False, True, dataset._character_set)
        dataset.save_as(folder / f"level-{number}.dcm", enforce_file_format=True)


def _positions(level):
    """Encoded here, because pydicom takes minutes over this many."""

    def item(content):
        return struct.pack("<HHI", 0xFFFE, 0xE000, len(content)) + content

    def groups(index):
        row, column = divmod(index, -(-level.bounds.width // TILE_PX))
        position = item(
            struct.pack("<HH2sHi", 0x48, 0x21E, b"SL", 4, column * TILE_PX + 1)
            + struct.pack("<HH2sHi", 0x48, 0x21F, b"SL", 4, row * TILE_PX + 1)
        )
        return item(struct.pack("<HH4sI", 0x48, 0x21A, b"SQ", len(position)) + position)

    return b"".join(map(groups, range(len(level.frames))))


def write_svs(levels, path, compression=JPEG):
    """An Aperio file of under 4 GB. JPEG frames must be YCbCr 4:2:2."""
    with path.open("wb") as file:
        file.write(b"II*\0\0\0\0\0")
        link = 4
        for level in levels:
            sizes = [len(frame) for frame in level.frames]
            offsets = file.tell() + np.cumsum([0, *sizes[:-1]])
            file.writelines(level.frames)
            tags = {
                256: (_LONG, [level.bounds.width]),
                257: (_LONG, [level.bounds.height]),
                258: (_SHORT, [8, 8, 8]),
                259: (_SHORT, [compression]),
                262: (_SHORT, [6 if compression == JPEG else 2]),
                270: (_TEXT, list(f"Aperio Image Library\r\n|MPP = {levels[0].um}\0".encode())),
                277: (_SHORT, [3]),
                322: (_LONG, [TILE_PX]),
                323: (_LONG, [TILE_PX]),
                324: (_LONG, offsets),
                325: (_LONG, sizes),
                530: (_SHORT, [2, 1]),
            }
            entries = [_entry(file, tag, *typed) for tag, typed in tags.items()]
            start = file.tell()
            file.write(struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4))
            end = file.tell()
            file.seek(link)
            file.write(struct.pack("<I", start))
            link = file.seek(end) - 4


def _entry(file, tag, kind, values):
    """A value that does not fit its entry is written to the file."""
    value = np.array(values, {_TEXT: "u1", _SHORT: "<u2", _LONG: "<u4"}[kind]).tobytes()
    if len(value) > 4:
        place = file.tell()
        file.write(value)
        value = struct.pack("<I", place)
    return struct.pack("<HHI4s", tag, kind, len(values), value)
