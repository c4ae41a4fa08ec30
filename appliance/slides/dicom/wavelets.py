"""Halve a JPEG 2000 codestream before it is decoded, by leaving out its finest wavelet level.

The decoder has no such option. But where the packets come coarsest first, a header that states a
smaller image with one level fewer makes it stop before the rest.
"""

import struct

_START = 0x4F
_SIZE = 0x51
_CODING = 0x52
_QUANTISATION = 0x5C
_COMMENT = 0x64
_TILE = 0x90
_DATA = b"\xff\x93"
_TILE_HEADER_BYTES = 12
_BY_LAYER = 0
_BY_RESOLUTION = (1, 2)
_BYTES_PER_SUBBAND = {0: 1, 1: 0, 2: 2}
"""By the style of quantisation."""


def halved(stream: bytes) -> bytes | None:
    """None for any stream but the plain kind that scanners write."""
    try:
        segments, tile = _main_header(stream)
        size, coding, steps = (segments.pop(marker) for marker in (_SIZE, _CODING, _QUANTISATION))
        width, height, left, top, tile_width, tile_height = struct.unpack_from(">6I", size, 2)
        has_precincts, order, layers, _, depth = struct.unpack_from(">BBHBB", coding)
        (tile_bytes,) = struct.unpack_from(">I", tile, 6)
        step_bytes = _BYTES_PER_SUBBAND[steps[0] & 0x1F]
    except (KeyError, IndexError, struct.error):
        return None
    coarsest_first = order in _BY_RESOLUTION or (order, layers) == (_BY_LAYER, 1)
    one_piece = tile_width >= width and tile_height >= height and 0 <= len(tile) - tile_bytes <= 3
    plain = set(segments) <= {_COMMENT} and tile.startswith(_DATA, _TILE_HEADER_BYTES)
    if not (coarsest_first and one_piece and plain) or left or top or not depth:
        return None
    smaller = [(length + 1) // 2 for length in (width, height)]
    kept = len(coding) - (has_precincts & 1)
    header = {
        _SIZE: size[:2] + struct.pack(">6I", *smaller, 0, 0, *smaller) + size[26:],
        _CODING: coding[:5] + bytes([depth - 1]) + coding[6:kept],
        _QUANTISATION: steps[: len(steps) - 3 * step_bytes],
    }
    parts = (struct.pack(">BBH", 0xFF, marker, len(b) + 2) + b for marker, b in header.items())
    return b"".join([stream[:2], *parts, tile])


def _main_header(stream: bytes) -> tuple[dict[int, bytes], bytes]:
    """Its segments by marker, and all that follows it."""
    segments = {}
    at = 2
    while stream[1] == _START and stream[at + 1] != _TILE:
        (length,) = struct.unpack_from(">H", stream, at + 2)
        segments[stream[at + 1]] = stream[at + 4 : at + 2 + length]
        at += 2 + length
    return segments, stream[at:]
