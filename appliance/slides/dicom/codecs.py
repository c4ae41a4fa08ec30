"""From a frame's bytes to RGB, whatever the header claims about its colours."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import imagecodecs
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels.processing import convert_color_space

from appliance.domain.geometry import Box, Rgb
from appliance.slides.dicom.header import Header, text
from appliance.slides.dicom.wavelets import halved
from appliance.slides.refusals import damaged, not_brightfield, unsupported
from appliance.slides.slide import shrink

JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
JPEG_2000 = (uid.JPEG2000Lossless, uid.JPEG2000)
UNCOMPRESSED = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
JPEG_XL = ("1.2.840.10008.1.2.4.110", "1.2.840.10008.1.2.4.112")
CODECS: dict[str, str] = {
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(JPEG_XL, "jpegxl_decode"),
}
LARGEST_TILE_PX = 8192

_ADOBE_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


@dataclass(frozen=True)
class Decoder:
    syntax: str
    photometric: str
    planar: bool
    tile: Box

    @classmethod
    def of(cls, header: Header) -> "Decoder":
        dataset = header.dataset
        tile = header.tile
        photometric = text(dataset, "PhotometricInterpretation")
        if dataset.SamplesPerPixel != 3:
            raise not_brightfield()
        if header.syntax not in (*JPEG, *UNCOMPRESSED, *CODECS):
            raise unsupported(f"The slide's compression, {header.syntax.name}, is not supported")
        if dataset.BitsAllocated != 8:
            raise unsupported(f"The slide has {dataset.BitsAllocated} bits per colour, not 8")
        if tile.is_empty or max(tile) > LARGEST_TILE_PX:
            raise unsupported(f"The slide's tiles are not between 1 and {LARGEST_TILE_PX} px wide")
        return cls(header.syntax, photometric, bool(dataset.get("PlanarConfiguration")), tile)

    def decode(self, frame: bytes, reduction: int) -> Rgb:
        expected = self.tile.reduced(reduction)
        try:
            if self.syntax in JPEG:
                rgb = self._jpeg(frame, expected)
            elif reduction > 1 and self.syntax in JPEG_2000 and (half := halved(frame)):
                rgb = shrink(self._whole(half), reduction // 2)
            else:
                rgb = shrink(self._whole(frame), reduction)
        except (ValueError, RuntimeError) as error:
            raise damaged("A tile of the slide is damaged and cannot be decoded") from error
        if rgb.shape != (expected.height, expected.width, 3) or rgb.dtype != np.uint8:
            raise damaged("A tile of the slide does not have the size that its header states")
        return rgb

    def _jpeg(self, frame: bytes, size: Box) -> Rgb:
        """Decodes straight to the reduced size, by dropping the finer cosine terms."""
        height, width, _, subsampling = simplejpeg.decode_jpeg_header(frame)
        if (width, height) != self.tile[2:]:
            raise ValueError("wrong tile size")
        # libjpeg takes an unmarked stream for YCbCr. Writers tag YCbCr as RGB too, so believe the
        # tag only where the stream has no marker of its own and no chroma subsampling.
        markers = frame[: frame.find(b"\xff\xda")]
        unmarked = b"JFIF\0" not in markers and b"Adobe" not in markers
        if self.photometric == "RGB" and unmarked and subsampling == "444":
            frame = frame[:2] + _ADOBE_RGB_MARKER + frame[2:]
        rgb: Rgb = simplejpeg.decode_jpeg(frame, min_height=size.height, min_width=size.width)
        return rgb

    def _whole(self, frame: bytes) -> Rgb:
        if self.syntax in UNCOMPRESSED:
            samples = np.frombuffer(frame, np.uint8)
            (_, _, width, height) = self.tile
            if self.planar:
                pixels = samples.reshape(3, height, width).transpose(1, 2, 0)
            else:
                pixels = samples.reshape(height, width, 3)
        else:
            codec: Callable[[bytes], NDArray[Any]] = getattr(imagecodecs, CODECS[self.syntax])
            pixels = codec(frame)
        # YBR_ICT and YBR_RCT name a transform inside JPEG 2000, which its decoder has undone.
        if self.photometric == "YBR_FULL":
            pixels = convert_color_space(pixels, "YBR_FULL", "RGB")
        return np.ascontiguousarray(pixels)
