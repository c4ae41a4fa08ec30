"""What the cell network is taught, from sources that disagree on what a lymphocyte is."""

import torch
from torch import Tensor
from torch.nn import functional

from appliance.domain.cells import CellKind
from appliance.training.cells.batches import CROPS, Batch
from appliance.training.cells.copies import Copies
from appliance.training.cells.network import (
    CENTRE_STRIDE,
    TYPICAL_RADIUS_PX,
    CellModel,
    Description,
    find_peaks,
    weigh_by_peak,
)

CENTRE_WEIGHT = 12.0
"""The centre loss is a mean over pixels, most of them empty, so it needs lifting."""
AGREEMENT_WEIGHT = 1.0
INFLAMMATORY_AS_KINDS = (0.65, 0.0, 0.35)
"""A colon set's inflammatory cell is probably a lymphocyte, and certainly not epithelial."""
FIELD_KINDS = (
    ((0.9, 0.0, 0.1), (0.3, 0.0, 0.7)),  # A germinal centre's blasts are not epithelial.
    ((0.0, 0.0, 0.0), (0.02, 0.92, 0.06)),  # A small nucleus in a tumour may be a true TIL.
    ((0.0, 0.0, 0.0), (0.02, 0.06, 0.92)),
)
"""What to expect of a small and of a large nucleus, in a field that is mostly of each kind."""
LARGE_RADIUS_PX = (5.2, 4.2, 4.2)
FIELD_WEIGHT = 0.06
DRIFT_WEIGHT = 1.5
EDGE_PX, SAME_NUCLEUS_PX = 10.0, 3.0


def cell_loss(network: CellModel, batch: Batch) -> Tensor:
    centres, pyramid = network(batch.rgb)
    return _fit_loss(network, centres, pyramid, batch)


def steady_loss(
    network: CellModel, batch: Batch, copies: Copies, flip_weight: float, drift_weight: float
) -> Tensor:
    """`cell_loss`, and whatever the network says of a copy that it does not say of its crop."""
    centres, pyramid = network(torch.cat([batch.rgb, copies.rgb]))
    fit = _fit_loss(network, centres[:CROPS], [level[:CROPS] for level in pyramid], batch)
    own, copied = centres.float().sigmoid().chunk(2)
    aligned, shared = copies.aligned(copied, EDGE_PX)
    maps = ((own - aligned).square() * shared).mean()
    image, xy, peak = find_peaks(centres.float(), 0.2)
    pairs = _same_nuclei(image, xy.detach(), copies, shared)
    kind = network.describe(pyramid, image[pairs].flatten(), xy.detach()[pairs].flatten(0, 1))[0]
    logits = weigh_by_peak(kind.unflatten(0, pairs.shape), peak[pairs])
    flips = _disagreement(logits.softmax(dim=2)[..., CellKind.LYMPHOCYTE.code]).sum()
    counts = flip_weight * flips + drift_weight * _drift(logits, image[pairs[0]])
    return fit + CENTRE_WEIGHT * AGREEMENT_WEIGHT * maps + counts / max(pairs.shape[1], 100)


def _same_nuclei(image: Tensor, xy: Tensor, copies: Copies, shared: Tensor) -> Tensor:
    """Two rows of indices: of peaks in the crops, and of the same ones in their copies."""
    x, y = (xy / CENTRE_STRIDE).long().clamp(0, shared.shape[-1] - 1).unbind(dim=1)
    own = ((image < CROPS) & shared[image % CROPS, 0, y, x]).nonzero()[:, 0]
    offsets = copies.place(image[own], xy[own])[:, None] - xy
    near = (offsets.norm(dim=2) < SAME_NUCLEUS_PX) & (image[own, None] + CROPS == image)
    first, second = near.nonzero().unbind(dim=1)
    return torch.stack([own[first], second])


def _fit_loss(network: CellModel, centres: Tensor, pyramid: list[Tensor], batch: Batch) -> Tensor:
    centres = centres.float()
    kind, inflammatory, log_radii = _in_each_view(network, pyramid, batch.image, batch.xy)
    loss = (
        CENTRE_WEIGHT * _centre_loss(centres.unflatten(0, (-1, CROPS)), batch)
        + _kind_loss(kind, inflammatory, batch)
        + _outline_loss(log_radii, batch.radii)
        + _field_loss(network, centres, pyramid, batch)
    )
    return loss + _taught_loss(network, centres, pyramid, batch) if batch.taught.numel() else loss


def _in_each_view(
    network: CellModel, pyramid: list[Tensor], image: Tensor, xy: Tensor
) -> Description:
    views = len(pyramid[0]) // CROPS
    images = torch.cat([image + view * CROPS for view in range(views)])
    described = network.describe(pyramid, images, xy.repeat(views, 1))
    return Description(*(part.unflatten(0, (views, len(xy))) for part in described))


def _centre_loss(logits: Tensor, batch: Batch) -> Tensor:
    error = functional.binary_cross_entropy_with_logits(
        logits, batch.centres.expand_as(logits), batch.centres_known.float()
    )
    return error + AGREEMENT_WEIGHT * _disagreement(logits.sigmoid()).mean()


def _kind_loss(kind: Tensor, inflammatory: Tensor, batch: Batch) -> Tensor:
    """Each head learns from the sources that share its meaning, and a little from the rest."""
    known, broad = batch.kind_code >= 0, batch.any_inflammatory[batch.image]
    as_labelled = functional.one_hot(batch.kind_code.clamp(min=0), len(CellKind)).float()
    doubtful = broad & (batch.kind_code == CellKind.LYMPHOCYTE.code)
    as_kinds = torch.where(
        doubtful[:, None], as_labelled.new_tensor(INFLAMMATORY_AS_KINDS), as_labelled
    )
    losses = (
        _cross_entropy(kind, as_kinds) * known * torch.where(broad, 0.3, 1.0)
        + _cross_entropy(inflammatory, as_labelled) * known * torch.where(broad, 0.7, 0.1)
        + AGREEMENT_WEIGHT * _disagreement(kind.softmax(dim=2)).sum(dim=1)
    )
    return losses.sum() / max(len(losses), 100)


def _outline_loss(log_radii: Tensor, radii: Tensor) -> Tensor:
    drawn = radii.isfinite()
    error = log_radii[:, drawn] - (radii[drawn] / TYPICAL_RADIUS_PX).log()
    return error.abs().sum() / max(error.numel(), 1000)


def _field_loss(network: CellModel, centres: Tensor, pyramid: list[Tensor], batch: Batch) -> Tensor:
    """In fields without points, class whichever nuclei the network finds by itself."""
    fields = (batch.mostly >= 0).nonzero()[:, 0]
    found, xy, _ = find_peaks(centres.detach()[fields], 0.25)
    image = fields[found]
    kind, _, log_radii = _in_each_view(network, pyramid, image, xy)
    mostly, radius = (
        batch.mostly[image],
        log_radii.detach().exp().mean(dim=(0, 2)) * TYPICAL_RADIUS_PX,
    )
    is_large = radius > radius.new_tensor(LARGE_RADIUS_PX)[mostly]
    losses = _cross_entropy(kind, kind.new_tensor(FIELD_KINDS)[mostly, is_large.long()])
    # Each field weighs the same, or the crowded lymphoid ones would drown the rest.
    return FIELD_WEIGHT * (losses / image.bincount()[image].clamp(min=20)).sum()


def _taught_loss(
    network: CellModel, centres: Tensor, pyramid: list[Tensor], batch: Batch
) -> Tensor:
    """Give the teacher's answers, at the nuclei that the network finds by itself."""
    views = centres.unflatten(0, (-1, CROPS))
    image, xy, _ = find_peaks(views.detach().mean(dim=0), 0.2)
    x, y = (xy / CENTRE_STRIDE).long().clamp(max=views.shape[-1] - 1).unbind(dim=1)
    kind, inflammatory, _ = _in_each_view(network, pyramid, image, xy)
    as_kind, as_inflammatory = batch.taught[image, y, x, 1:].chunk(2, dim=1)
    classes = _cross_entropy(kind, as_kind) + 0.5 * _cross_entropy(inflammatory, as_inflammatory)
    drift = _drift(weigh_by_peak(kind, views[:, image, 0, y, x].sigmoid()), image)
    maps = functional.binary_cross_entropy_with_logits(
        views, batch.taught[:, None, ..., 0].expand_as(views)
    )
    return CENTRE_WEIGHT * maps + (classes.sum() + DRIFT_WEIGHT * drift) / max(len(xy), 100)


def _drift(logits: Tensor, image: Tensor) -> Tensor:
    """How far each crop's doubtful lymphocytes move together from one view to the other.

    Cells that flip at random cancel in a slide's count; a stain that tips them all does not.
    """
    log_odds = logits[..., 0] - logits[..., 1:].logsumexp(dim=2)
    chance = log_odds.detach().sigmoid().mean(dim=0)
    doubt = chance * (1 - chance)
    moved, weight = (
        doubt.new_zeros(CROPS).index_add(0, image, doubt * value)
        for value in (log_odds[0] - log_odds[-1], 1)
    )
    return (moved.square() / (weight + 0.5)).sum()


def _cross_entropy(logits: Tensor, expected: Tensor) -> Tensor:
    return -(logits.log_softmax(dim=2) * expected).sum(dim=2).mean(dim=0)


def _disagreement(chances: Tensor) -> Tensor:
    return (chances[0] - chances[-1]).square()
