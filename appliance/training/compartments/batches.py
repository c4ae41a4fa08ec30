"""Training batches in which colour gives no hint of the source, and so none of the class."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from appliance.domain.geometry import Rgb
from appliance.domain.stain import OPTICAL_DENSITY
from appliance.training.augment import random_view, rescan, restain, smooth_noise
from appliance.training.compartments.labels import OUTPUT_STRIDE, TissueImage

CROP_PX, CROPS = 96, 24
SHARES = {"lc25000": 0.14, "outlines": 0.3}
DEFAULT_SHARE = 0.56
CENTRES_PER_POOL = 2000


class Batches:
    """Crops are drawn from pools, one per source and label, so that rare labels are seen often."""

    def __init__(self, images: Sequence[TissueImage]) -> None:
        pools: dict[tuple[str, int], list[tuple[TissueImage, NDArray[np.float64]]]] = defaultdict(
            list
        )
        areas: dict[tuple[str, int], float] = defaultdict(float)
        for image in images:
            grid = _labels_at(image)[4::8, 4::8]
            for label in np.unique(grid[grid > 0]).tolist():
                centres = np.argwhere(grid == label)[:, ::-1] * 8.0 + 4
                stride = -(-len(centres) // CENTRES_PER_POOL)
                pools[image.source, label] += [(image, xy) for xy in centres[::stride]]
                areas[image.source, label] += len(centres)
        self._pools = list(pools.values())
        weights = {
            key: area ** (0.25 if key[0] == "outlines" else 0.7) for key, area in areas.items()
        }
        chances = np.array([
            SHARES.get(source, DEFAULT_SHARE) * weight
            / sum(other for (name, _), other in weights.items() if name == source)
            for (source, _), weight in weights.items()
        ])  # fmt: skip
        self._chances = chances / chances.sum()
        self._labels = {image: _labels_at(image) for image in images}

    def draw(self, random: Generator) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Images, and the allowed classes on the network's output grid."""
        crops = [self._crop(random) for _ in range(CROPS)]
        images, labels = [], []
        for rgb, allowed in crops:
            other, other_allowed = crops[random.integers(CROPS)]
            if random.random() < 0.5:
                rgb = _tinted_like(rgb, other)
            elif random.random() < 0.3:
                # Real slides change from one tissue to another; most training images never do.
                seam = smooth_noise(random, CROP_PX, 64) > 0.3
                rgb = np.where(seam[..., None], _tinted_like(other, rgb), rgb)
                allowed = np.where(seam, other_allowed, allowed)
            if random.random() < 0.15:
                glass = smooth_noise(random, CROP_PX, 64) > 0.5
                rgb, allowed = np.where(glass[..., None], np.uint8(248), rgb), allowed * ~glass
            images.append(rescan(restain(rgb, random, 0.8), random, max_blur_px=0.8))
            labels.append(allowed[2::OUTPUT_STRIDE, 2::OUTPUT_STRIDE])
        return np.stack(images), np.stack(labels)

    def _crop(self, random: Generator) -> tuple[Rgb, NDArray[np.uint8]]:
        pool = self._pools[random.choice(len(self._pools), p=self._chances)]
        image, centre = pool[random.integers(len(pool))]
        view = random_view(random, centre + random.uniform(-4, 4, 2), CROP_PX, scale_spread=0.22)
        rgb, allowed = (
            cv2.warpAffine(plane, view, (CROP_PX,) * 2, flags=how, borderMode=cv2.BORDER_REFLECT)
            for plane, how in (
                (image.rgb, cv2.INTER_LINEAR),
                (self._labels[image], cv2.INTER_NEAREST),
            )
        )
        return np.asarray(rgb, np.uint8), np.asarray(allowed, np.uint8)


def _labels_at(image: TissueImage) -> NDArray[np.uint8]:
    size = image.rgb.shape[1::-1]
    return np.asarray(
        cv2.resize(image.allowed, size, interpolation=cv2.INTER_NEAREST_EXACT), np.uint8
    )


def _tinted_like(rgb: Rgb, model: Rgb) -> Rgb:
    """With the model's balance of colours, at its own darkness."""
    own, wanted = (
        OPTICAL_DENSITY[each[::4, ::4]].mean(axis=(0, 1)) + 0.03 for each in (rgb, model)
    )
    gain = (wanted / wanted.sum()) / (own / own.sum())
    table = 255 * np.exp(-OPTICAL_DENSITY[:, None, None] * gain)
    return np.asarray(cv2.LUT(rgb, table.astype(np.uint8)), np.uint8)
