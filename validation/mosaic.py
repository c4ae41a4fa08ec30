"""A resection-sized slide for timing, tiled together from real tissue."""

import numpy as np

from appliance.domain.geometry import Box, Spacing
from appliance.slides.opening import open_slide
from appliance.slides.plain import ArrayLevel
from appliance.slides.slide import shrink
from appliance.slides.synthetic.writing import TILE_PX, jpeg_frames, level_dataset
from validation.data import BUILD, DATA

BLOCK_PX = 2048
BLOCKS = {
    "20x": (
        0.526,
        [
            ("lung-squamous-20x", 4600, 3000),
            ("lung-squamous-20x", 4100, 2800),
            ("lung-squamous-20x", 1500, 1300),
            ("kidney-aggregates", 5000, 1000),
            ("colon-aggregates", 11200, 4000),
            ("colon-follicle", 9500, 4900),
        ],
    ),
    "40x": (
        0.263,
        [
            ("lung-squamous-40x", x, y)
            for x, y in ((7300, 14400), (2500, 1300), (12400, 9000), (10300, 10700))
        ],
    ),
}


def mosaic(objective, side_mm):
    """The folder of a square section with glass around it. It is written once."""
    um, places = BLOCKS[objective]
    folder = BUILD / "mosaics" / f"{objective}-{side_mm}"
    if (folder / "level-16.dcm").exists():
        return folder
    blocks = [np.full((BLOCK_PX, BLOCK_PX, 3), 249, np.uint8)]
    for name, x, y in places:
        with open_slide(DATA / "slides" / name) as slide:
            blocks.append(slide.levels[0].read(Box(x, y, x + BLOCK_PX, y + BLOCK_PX), 1))
    count = round(1000 * side_mm / (um * BLOCK_PX))
    layout = np.pad(np.random.default_rng(0).integers(1, len(blocks), (count, count)), 2)

    folder.mkdir(parents=True, exist_ok=True)
    per_block, side_px = BLOCK_PX // TILE_PX, len(layout) * BLOCK_PX
    encoded = [jpeg_frames(ArrayLevel(block, Spacing.square(um))) for block in blocks]
    frames = [
        encoded[layout[row // per_block, column // per_block]][
            row % per_block * per_block + column % per_block
        ]
        for row, column in np.ndindex(len(layout) * per_block, len(layout) * per_block)
    ]
    for factor in (1, 4, 16):
        spacing = Spacing.square(um * factor)
        if factor > 1:
            small = [shrink(block, factor) for block in blocks]
            frames = jpeg_frames(
                ArrayLevel(
                    np.vstack([np.hstack([small[n] for n in row]) for row in layout]), spacing
                )
            )
        dataset = level_dataset(
            Box(0, 0, side_px // factor, side_px // factor), spacing, frames, folder.name
        )
        dataset.save_as(folder / f"level-{factor}.dcm", enforce_file_format=True)
    return folder
