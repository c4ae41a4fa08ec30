"""Training batches: random crops, each seen through two different stains and scanners."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from appliance.domain.geometry import Mask, Rgb
from appliance.slides.slide import BLANK
from appliance.training.augment import compress, random_view, rescan, restain, smooth_noise
from appliance.training.cells.labels import UNLABELLED, LabelledImage
from appliance.training.cells.network import CENTRE_SIGMA_PX, CENTRE_STRIDE

Place: TypeAlias = tuple[LabelledImage, NDArray[np.float64]]

CROP_PX = 160
CROPS = 10
COMPRESSED_PAIRS = 3
"""Of a pupil's crops, those whose views differ by JPEG alone: stain would drown its effect."""

_MAP_PX = CROP_PX // CENTRE_STRIDE
_MAP_CENTRES = (np.arange(_MAP_PX) + 0.5) * CENTRE_STRIDE
_MAP_POINTS = np.stack(np.meshgrid(_MAP_CENTRES, _MAP_CENTRES), axis=2)
_GLASS = (BLANK,) * 3
NO_KIND = -1


class Batch(NamedTuple):
    """`rgb` holds the first view of every crop, then the next; the labels serve them all."""

    rgb: Tensor
    centres: Tensor
    centres_known: Tensor
    mostly: Tensor
    any_inflammatory: Tensor
    image: Tensor
    xy: Tensor
    kind_code: Tensor
    radii: Tensor
    taught: Tensor
    """The teacher's chances, channels last. It has none where there is no teacher."""


class Batches:
    def __init__(
        self, images: Sequence[LabelledImage], strengths: Sequence[float] = (0.5, 1.0)
    ) -> None:
        """Each crop is seen once per strength of restaining."""
        self._images, self._strengths = images, strengths
        self._chances = _by_source(images, [image.rgb.size for image in images])

    def places(self, random: Generator) -> Iterator[Place]:
        for index in random.choice(len(self._images), CROPS, p=self._chances):
            size = np.array(self._images[index].rgb.shape[1::-1])
            margin = np.minimum(CROP_PX / 3, size / 2)
            yield self._images[index], random.uniform(margin, size - margin)

    def draw(self, random: Generator) -> Batch:
        crops = [_crop(*place, number, random) for number, place in enumerate(self.places(random))]
        rgb, *labels = (np.concatenate(column) for column in zip(*crops, strict=True))
        views = [
            rescan(restain(crop, random, strength), random)
            for strength in self._strengths
            for crop in rgb
        ]
        if self._images[0].taught is not None and len(views) > CROPS:
            for place in range(COMPRESSED_PAIRS):
                views[CROPS + place] = compress(views[place], int(random.integers(35, 60)))
        arrays = (np.stack(views), *labels)
        return Batch(*(torch.from_numpy(_single(array)) for array in arrays))


class Focus(NamedTuple):
    crops: int
    power: float
    """An image's chance is its amount of doubt to this power."""
    only_unlabelled: bool


class DoubtfulBatches(Batches):
    """Some crops are of what the teacher half takes for lymphocytes, where counts waver."""

    def __init__(self, taught: Sequence[LabelledImage], strength: float, focus: Focus) -> None:
        super().__init__(taught, (strength,))
        wanted = [i for i in taught if i.source_name == UNLABELLED or not focus.only_unlabelled]
        self._doubts, self._crops = [(image, _doubts(image)) for image in wanted], focus.crops
        weights = [len(pixels) ** focus.power for _, pixels in self._doubts]
        self._doubt_chances = _by_source(wanted, weights)

    def places(self, random: Generator) -> Iterator[Place]:
        yield from islice(super().places(random), CROPS - self._crops)
        for index in random.choice(len(self._doubts), self._crops, p=self._doubt_chances):
            image, pixels = self._doubts[index]
            yield image, random.choice(pixels) + random.normal(0, 15, 2)


def _doubts(image: LabelledImage) -> NDArray[np.intp]:
    """Pixels at such nuclei, and the image's middle in case there are none."""
    assert image.taught is not None
    centre, lymphocyte = image.taught[..., 0] / 255, image.taught[..., 1] / 255
    cells = np.argwhere((centre > 0.4) & (np.abs(lymphocyte - 0.5) < 0.3))
    return np.vstack([cells, np.array(centre.shape) // 2])[:, ::-1] * CENTRE_STRIDE


def _by_source(images: Sequence[LabelledImage], weights: Sequence[float]) -> NDArray[np.float64]:
    """Chances by which each source has its share, and its images their weights within that."""
    totals: defaultdict[str, float] = defaultdict(float)
    for image, weight in zip(images, weights, strict=True):
        totals[image.source_name] += weight
    chances = np.multiply(weights, [i.source.share / totals[i.source_name] for i in images])
    return np.asarray(chances / chances.sum())


def _single(array: NDArray[np.generic]) -> NDArray[np.generic]:
    return array.astype(np.float32) if array.dtype == np.float64 else array


def _crop(
    image: LabelledImage, centre: NDArray[np.float64], number: int, random: Generator
) -> tuple[NDArray[np.generic], ...]:
    """One crop's share of each field of `Batch`."""
    size = np.array(image.rgb.shape[1::-1])
    view = random_view(random, centre, CROP_PX, scale_spread=0.13)
    # Analysis puts glass beyond an image. A pupil learns to answer there as if the tissue went on.
    beyond = cv2.BORDER_REFLECT if image.taught is None else cv2.BORDER_CONSTANT
    warped = cv2.warpAffine(image.rgb, view, (CROP_PX,) * 2, borderMode=beyond, borderValue=_GLASS)
    rgb = np.asarray(warped, np.uint8)
    xy = image.xy @ view[:, :2].T + view[:, 2] + 0.5
    rows = np.flatnonzero(((xy > -8) & (xy < CROP_PX + 8)).all(axis=1))
    taught = _taught(image, view)
    if random.random() < 0.08:
        rgb, covered = _soot(rgb, random)
        x, y = xy[rows].astype(np.intp).clip(0, CROP_PX - 1).T
        rows = rows[~covered[y, x]]
        taught[covered[::CENTRE_STRIDE, ::CENTRE_STRIDE], :1] = 0
    distance = KDTree(xy[rows]).query(_MAP_POINTS, distance_upper_bound=12)[0]
    original = (_MAP_POINTS - 0.5 - view[:, 2]) @ np.linalg.inv(view[:, :2]).T
    known = ((original > 1) & (original < size - 2)).all(axis=2) & (image.mostly is None)
    if image.source.labelled_within_px:
        known &= distance < image.source.labelled_within_px
    rows = rows[((xy[rows] > 4) & (xy[rows] < CROP_PX - 4)).all(axis=1)]
    return (
        rgb[None],
        np.exp(-0.5 * (distance / CENTRE_SIGMA_PX) ** 2)[None, None],
        known[None, None],
        np.array([image.mostly.code if image.mostly else NO_KIND]),
        np.array([image.source.any_inflammatory]),
        np.full(len(rows), number),
        xy[rows] + random.normal(0, 0.8, (len(rows), 2)),
        image.kind_code[rows],
        image.radii(rows, view[:, :2]),
        taught[None],
    )


def _taught(image: LabelledImage, view: NDArray[np.float64]) -> NDArray[np.float32]:
    if image.taught is None:
        return np.empty((_MAP_PX, _MAP_PX, 0), np.float32)
    linear, middle = view[:, :2], np.full(2, (CENTRE_STRIDE - 1) / 2)
    on_map = np.column_stack([linear, (linear @ middle + view[:, 2] - middle) / CENTRE_STRIDE])
    warped = cv2.warpAffine(image.taught, on_map, (_MAP_PX, _MAP_PX))
    return np.asarray(warped, np.float32) / np.float32(255)


def _soot(rgb: Rgb, random: Generator) -> tuple[Rgb, Mask]:
    """Sprinkle carbon, which every smoker's lung holds and no source shows."""
    clumps = smooth_noise(random, CROP_PX, int(random.integers(8, 24))) - random.uniform(0.9, 1.6)
    opacity = np.clip(2.5 * (clumps + 0.45 * smooth_noise(random, CROP_PX, 2)), 0, 1)
    colour = random.uniform(8, 35) * np.array([1.15, 1.0, 0.85])
    sooty = rgb + opacity[..., None] * (colour - rgb)
    return sooty.astype(np.uint8), cv2.blur(opacity, (7, 7)) > 0.5
