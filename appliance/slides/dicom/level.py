"""One level of the pyramid, joined from however many files hold it."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from appliance.domain.geometry import Box, Mask, Rgb, Spacing
from appliance.slides.dicom.codecs import Decoder
from appliance.slides.dicom.frames import FrameFile
from appliance.slides.dicom.positions import Positions, frame_positions
from appliance.slides.refusals import damaged
from appliance.slides.slide import blank, paste

CACHE_PX = 24_000_000
"""Decoded pixels kept per level: enough that neighbouring reads share the frames on their seam."""


class DicomLevel:
    def __init__(self, files: Sequence[FrameFile], spacing: Spacing) -> None:
        self.files, self.spacing = files, spacing
        self.bounds, self.tile = files[0].header.bounds, files[0].header.tile
        if any(file.header.tile != self.tile for file in files):
            raise damaged("The files of one level disagree on the size of its tiles")
        self.cheap_reduction = math.gcd(self.tile.width, self.tile.height, 8)
        self._decoders = [Decoder.of(file.header) for file in files]

        counts = [file.header.frame_count for file in files]
        positions = Positions(*map(np.concatenate, zip(*map(frame_positions, files), strict=True)))
        chosen, self.focal_planes = _middle_plane(positions)
        self.x, self.y = positions.x[chosen], positions.y[chosen]
        self._file = np.repeat(np.arange(len(files)), counts)[chosen]
        self._frame = np.concatenate([np.arange(count) for count in counts])[chosen]
        frames_kept = max(CACHE_PX // (self.tile.width * self.tile.height), 4)
        self._decoded = lru_cache(frames_kept)(self._decode)

    def read(self, box: Box, reduction: int) -> Rgb:
        canvas, tile = blank(box), self.tile.reduced(reduction)
        # Edge tiles are padded beyond the level, often with black.
        visible = box.clipped(Box(*(edge // reduction for edge in self.bounds)))
        if visible.is_empty:
            return canvas
        window = canvas[visible.relative_to(box).slices]
        for index in self._overlapping(visible.scaled(reduction)).tolist():
            left, top = int(self.x[index]) // reduction, int(self.y[index]) // reduction
            place = Box(left, top, left + tile.width, top + tile.height)
            paste(window, visible, self._decoded(index, reduction), place)
        return canvas

    @property
    def is_full(self) -> bool:
        tiles = np.ceil(np.divide(self.bounds[2:], self.tile[2:])).prod()
        return bool(len(self.x) >= tiles)

    def coverage(self, shape: tuple[int, ...], um: float) -> Mask:
        """Which pixels of a map at `um` per pixel a frame touches."""
        covered = np.zeros(shape, bool)
        corners = np.column_stack([self.x, self.y])
        starts = np.floor(self.spacing.to_um(corners) / um).clip(0).astype(int)
        ends = np.ceil(self.spacing.to_um(corners + self.tile[2:]) / um).clip(0).astype(int)
        for left, top, right, bottom in np.hstack([starts, ends]).tolist():
            covered[top:bottom, left:right] = True
        return covered

    def _overlapping(self, box: Box) -> NDArray[np.intp]:
        first, last = np.searchsorted(self.y, [box.top - self.tile.height + 1, box.bottom])
        x = self.x[first:last]
        found: NDArray[np.intp] = first + np.flatnonzero(
            (x > box.left - self.tile.width) & (x < box.right)
        )
        return found

    def _decode(self, index: int, reduction: int) -> Rgb:
        file = self._file[index]
        return self._decoders[file].decode(self.files[file].read(self._frame[index]), reduction)


def _middle_plane(positions: Positions) -> tuple[NDArray[np.intp], int]:
    """One frame per place, sorted by row, and the height of the tallest stack.

    Stacks are taken place by place, because a single autofocused plane has a new height per tile.
    """
    frames = np.flatnonzero(positions.on_first_path)
    stacked = np.column_stack([positions.y, positions.x, positions.z])[frames]
    planes, distinct = np.unique(stacked, axis=0, return_index=True)
    _, first, heights = np.unique(planes[:, :2], axis=0, return_index=True, return_counts=True)
    return frames[distinct[first + heights // 2]], int(heights.max())
