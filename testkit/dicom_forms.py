"""Small DICOM slides in the forms that real writers give them."""

import copy

import numpy as np
from pydicom import Dataset
from pydicom.encaps import encapsulate, generate_frames
from pydicom.uid import generate_uid

from appliance.domain.geometry import Spacing
from appliance.slides.plain import ArrayLevel
from appliance.slides.slide import shrink
from appliance.slides.synthetic.writing import jpeg_frames, level_dataset, tiles_of


def level(rgb, um=0.5, factor=1, encode=None, name="TEST"):
    spacing = Spacing(*(factor * np.broadcast_to(um, 2)).tolist())
    pixels = ArrayLevel(shrink(rgb, factor), spacing)
    frames = (
        [encode(pixels.read(t, 1)) for t in tiles_of(pixels)] if encode else jpeg_frames(pixels)
    )
    return level_dataset(pixels.bounds, spacing, frames, name)


def frames_of(dataset):
    return list(generate_frames(dataset.PixelData, number_of_frames=dataset.NumberOfFrames))


def with_frames(dataset, frames):
    dataset = copy.deepcopy(dataset)
    dataset.PixelData, dataset.NumberOfFrames = encapsulate(frames, has_bot=False), len(frames)
    return dataset


def listed(dataset, indices=None, organisation="TILED_SPARSE", z=lambda index: 0):
    """Some of its frames, in any order, each with an explicit position."""
    frames = frames_of(dataset)
    indices = range(len(frames)) if indices is None else indices
    columns = -(-dataset.TotalPixelMatrixColumns // dataset.Columns)
    dataset = with_frames(dataset, [frames[index] for index in indices])
    del dataset.DimensionOrganizationType
    if organisation:
        dataset.DimensionOrganizationType = organisation
    dataset.PerFrameFunctionalGroupsSequence = []
    for index in indices:
        position, groups = Dataset(), Dataset()
        position.ColumnPositionInTotalImagePixelMatrix = index % columns * dataset.Columns + 1
        position.RowPositionInTotalImagePixelMatrix = index // columns * dataset.Rows + 1
        position.ZOffsetInSlideCoordinateSystem = z(index)
        groups.PlanePositionSlideSequence = [position]
        dataset.PerFrameFunctionalGroupsSequence.append(groups)
    return dataset


def concatenation(dataset, parts, explicit=False, counted=False):
    frames, uid, pieces = frames_of(dataset), generate_uid(), []
    for number, indices in enumerate(np.array_split(np.arange(len(frames)), parts), start=1):
        own = indices.tolist()
        piece = (
            listed(dataset, own, None)
            if explicit
            else with_frames(dataset, [frames[i] for i in own])
        )
        piece.SOPInstanceUID, piece.ConcatenationUID = generate_uid(), uid
        piece.InConcatenationNumber, piece.ConcatenationFrameOffsetNumber = number, own[0]
        if counted:
            piece.InConcatenationTotalNumber = parts
        pieces.append(piece)
    return pieces


def changed(dataset, **values):
    dataset = copy.deepcopy(dataset)
    dataset.update(values)
    return dataset


def save(folder, *datasets):
    folder.mkdir(parents=True, exist_ok=True)
    for dataset in datasets:  # Without an extension, as some scanners write them.
        dataset.save_as(folder / f"IM{len(list(folder.iterdir()))}", enforce_file_format=True)
    return folder
