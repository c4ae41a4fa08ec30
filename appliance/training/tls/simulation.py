"""Simulated cell maps, from what is known of each structure: its size, its shape, and how
densely each kind of cell is packed in it."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from appliance.analysis.tls.confidence import AREA_STEP_UM2, GRID_UM, Zone
from appliance.domain.geometry import Mask
from appliance.training.augment import smooth_noise
from appliance.training.tls.examples import Plane

SCENE_PX = 160
IGNORED = len(Plane) + len(Zone)
"""A scene's channels are the planes, the zones, and this one."""

MM2_PER_PIXEL = GRID_UM**2 / 1e6
_Y, _X = np.mgrid[:SCENE_PX, :SCENE_PX].astype(np.float32)


def _fill(
    scene: NDArray[np.uint8],
    where: Mask,
    per_mm2: Sequence[float | NDArray[np.float32]],
    nucleus_um2: float,
    random: Generator,
    zones: Sequence[Zone] = (),
) -> None:
    """Replace the cells. Nuclei cannot overlap, so counts vary less than Poisson ones would."""
    mottle = np.exp(random.uniform(0.05, 0.22) * smooth_noise(random, SCENE_PX, 4)[where])
    rates = [np.broadcast_to(each, where.shape)[where] * mottle * MM2_PER_PIXEL for each in per_mm2]
    counts = np.column_stack([random.binomial(9, np.minimum(rate / 9, 0.9)) for rate in rates])
    # Diffuse inflammation is often rich in plasma cells, and a follicle is not.
    plasma_cells = random.binomial(counts[:, 0], random.uniform(0, 0.3 if zones else 0.7) ** 1.5)
    counts[:, 0] -= plasma_cells
    counts = np.column_stack([counts, plasma_cells])
    area = counts.sum(axis=1) * nucleus_um2 * np.exp(random.normal(0, 0.15, len(counts)))
    pixels = np.zeros((len(counts), IGNORED + 1), np.uint8)
    pixels[:, : Plane.NUCLEAR_AREA], pixels[:, Plane.TISSUE] = counts, 4
    pixels[:, Plane.NUCLEAR_AREA] = (area / AREA_STEP_UM2).round().clip(0, 255)
    pixels[:, [len(Plane) + zone for zone in zones]] = 1
    scene[where] = pixels


def _blob(
    random: Generator, radius_um: float, centre: NDArray[np.float64], roughness: float
) -> NDArray[np.float32]:
    """Below 1 inside a lumpy ellipse, growing outwards."""
    angle, stretch = random.uniform(0, np.pi), np.exp(abs(random.normal(0, 1.8 * roughness)))
    x, y, radius = _X - centre[0], _Y - centre[1], radius_um / GRID_UM
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    lumps = 1 + roughness * smooth_noise(random, SCENE_PX, max(round(radius), 3))
    return np.asarray(np.hypot(along / stretch, across * stretch) / radius * lumps, np.float32)


def _place(scene: NDArray[np.uint8], random: Generator) -> NDArray[np.float64]:
    tissue = np.flatnonzero(scene[..., Plane.TISSUE])
    index = random.choice(tissue) if len(tissue) else random.integers(SCENE_PX**2)
    return np.array(divmod(index, SCENE_PX)[::-1], float)


def is_free(scene: NDArray[np.uint8], where: Mask) -> bool:
    near = cv2.dilate(where.view(np.uint8), np.ones((7, 7), np.uint8)) > 0
    return bool(where.any()) and not scene[near, len(Plane) :].any()


def _log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _diffuse(per_mm2: NDArray[np.float32] | float, random: Generator) -> NDArray[np.float32]:
    """Inflammation seeps between fibres and glands, so it is streaky and never packed for long."""
    most = random.uniform(6000, 12_000)
    streaks = random.uniform(0.1, 0.35) * smooth_noise(random, SCENE_PX, int(random.integers(2, 5)))
    return np.asarray(most * np.tanh(per_mm2 / most) * np.exp(streaks), np.float32)


def simulated_tissue(random: Generator) -> NDArray[np.uint8]:
    """Stroma with a patchy infiltrate, nests of tumour, and air spaces."""
    scene = np.zeros((SCENE_PX, SCENE_PX, IGNORED + 1), np.uint8)
    patches = np.exp(0.7 * smooth_noise(random, SCENE_PX, int(random.integers(5, 30))))
    infiltrate = _diffuse(_log_uniform(random, 300, 8000) * patches, random)
    per_mm2 = (infiltrate, 150, random.uniform(800, 6500))
    _fill(scene, _X >= 0, per_mm2, random.uniform(10, 22), random)
    if random.random() < 0.6:
        nests = smooth_noise(random, SCENE_PX, int(random.integers(4, 25))) > random.uniform(
            -0.6, 1
        )
        _fill_tumour(scene, nests, random)
    if random.random() < 0.4:
        air = smooth_noise(random, SCENE_PX, int(random.integers(3, 9))) > random.uniform(-0.7, 0.7)
        scene[air & (smooth_noise(random, SCENE_PX, 80) > random.uniform(-1.5, 0.5))] = 0
    return scene


def _fill_tumour(scene: NDArray[np.uint8], where: Mask, random: Generator) -> None:
    per_mm2 = (
        _log_uniform(random, 50, 2500),
        random.uniform(2500, 7500),
        random.uniform(200, 1800),
    )
    _fill(scene, where, per_mm2, random.uniform(24, 50), random)


def lay_look_alike(scene: NDArray[np.uint8], random: Generator) -> None:
    """A loose or tiny cluster of lymphocytes, a nest cuffed by them, or a dense knot of others."""
    kind = random.integers(4)
    radius = random.uniform(15, 36) if kind == 0 else _log_uniform(random, 70, 400)
    blob = _blob(random, radius, _place(scene, random), roughness=0.25)
    if not is_free(scene, blob < 1):
        return
    loose = _diffuse(random.uniform(4000, 16_000) * (1.3 - blob**2).clip(0.3, 1), random)
    lymphocytes = (random.uniform(9000, 22_000), loose, loose, 3000)[kind]
    others = random.uniform(6000, 14000) if kind == 3 else random.uniform(1500, 6000)
    _fill(scene, blob < 1, (lymphocytes, 200, others), random.uniform(10, 20), random)
    if kind == 2:
        _fill_tumour(scene, blob < random.uniform(0.5, 0.85), random)


def lay_tls(scene: NDArray[np.uint8], random: Generator) -> None:
    radius, centre = _log_uniform(random, 60, 480), _place(scene, random)
    blob = _blob(random, radius, centre, roughness=random.uniform(0.06, 0.2))
    halo = (blob < random.uniform(1, 1.5)) & (scene[..., Plane.TISSUE] > 0)
    if not is_free(scene, halo | (blob < 1)):
        return
    around = scene[blob < 1, Plane.LYMPHOCYTE].mean() / MM2_PER_PIXEL
    packed = max(random.uniform(13_000, 25_000), 1.8 * around)
    nucleus_um2 = random.uniform(10, 19)
    _fill(scene, halo, (packed * random.uniform(0.15, 0.45), 150, 3000), nucleus_um2, random)
    fading = packed * (1 - random.uniform(0, 0.25) * blob**2).clip(0)
    _fill(
        scene, blob < 1, (fading, 150, random.uniform(800, 4500)), nucleus_um2, random, [Zone.TLS]
    )
    if radius > 120 and random.random() < 0.45:
        place = centre + random.normal(0, 0.15 * radius / GRID_UM, 2)
        inner = _blob(random, min(radius * random.uniform(0.3, 0.6), 220), place, 0.08) < 1
        _fill_germinal_centre(scene, inner & (blob < 0.8), packed, nucleus_um2, Zone.TLS, random)


def _fill_germinal_centre(
    scene: NDArray[np.uint8],
    where: Mask,
    packed: float,
    nucleus_um2: float,
    around: Zone,
    random: Generator,
) -> None:
    """Fewer and larger nuclei than its mantle's, which the cell network classes unevenly."""
    per_mm2 = packed * random.uniform(0.55, 0.9) * random.dirichlet((6, 1.2, 2.5))
    zones = [around, Zone.GERMINAL_CENTRE]
    _fill(scene, where, per_mm2.tolist(), nucleus_um2 * random.uniform(1.15, 1.7), random, zones)


def lay_node(scene: NDArray[np.uint8], random: Generator) -> None:
    """Far larger than a TLS, with a capsule, follicles under it, and often a paler medulla."""
    radius = random.uniform(900, 2600)
    blob = _blob(random, radius, random.uniform(0, SCENE_PX, 2), roughness=0.06)
    packed, nucleus_um2 = random.uniform(13_000, 27_000), random.uniform(10, 18)
    _fill(scene, blob < 1 + random.uniform(30, 150) / radius, (500, 0, 3000), 18, random)
    sinuses = (smooth_noise(random, SCENE_PX, int(random.integers(5, 25))) + 1).clip(0, 1.5) / 1.5
    pale = random.uniform(0, 0.85) * sinuses * (blob < 1 - 200 / radius)
    per_mm2 = (packed * 0.85 * (1 - pale), 150, 1500 + 6000 * pale)
    _fill(scene, blob < 1, per_mm2, nucleus_um2, random, [Zone.LYMPH_NODE])
    cortex = np.argwhere(abs(blob - 1 + 280 / radius) < 0.04)[:, ::-1]
    for centre in random.permutation(cortex)[: random.integers(8)]:
        follicle = _blob(random, random.uniform(110, 260), centre.astype(float), 0.06)
        mantle = (follicle < 1) & (blob < 1)
        _fill(scene, mantle, (packed * 1.1, 50, 1500), nucleus_um2, random, [Zone.LYMPH_NODE])
        if random.random() < 0.5:
            inner = mantle & (follicle < 0.55)
            _fill_germinal_centre(scene, inner, packed, nucleus_um2, Zone.LYMPH_NODE, random)
