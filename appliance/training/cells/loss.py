"""What the cell network is taught, from sources that disagree on what a lymphocyte is."""

import torch
from torch import Tensor
from torch.nn import functional

from appliance.domain.cells import CellKind
from appliance.training.cells.batches import CROPS, Batch
from appliance.training.cells.network import TYPICAL_RADIUS_PX, CellNetwork, find_peaks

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


def cell_loss(network: CellNetwork, batch: Batch) -> Tensor:
    centres, pyramid = network(batch.rgb)
    centres = centres.float()
    both_views = torch.cat([batch.image, batch.image + CROPS])
    described = network.describe(pyramid, both_views, batch.xy.repeat(2, 1))
    kind, inflammatory, log_radii = (part.unflatten(0, (2, -1)) for part in described)
    return (
        CENTRE_WEIGHT * _centre_loss(centres.unflatten(0, (2, -1)), batch)
        + _kind_loss(kind, inflammatory, batch)
        + _outline_loss(log_radii, batch.radii)
        + _field_loss(network, centres, pyramid, batch)
    )


def _centre_loss(logits: Tensor, batch: Batch) -> Tensor:
    error = functional.binary_cross_entropy_with_logits(
        logits, batch.centres.expand_as(logits), batch.centres_known.float()
    )
    return error + AGREEMENT_WEIGHT * functional.mse_loss(*logits.sigmoid())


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
        + AGREEMENT_WEIGHT * _disagreement(kind)
    )
    return losses.sum() / max(len(losses), 100)


def _outline_loss(log_radii: Tensor, radii: Tensor) -> Tensor:
    drawn = radii.isfinite()
    error = log_radii[:, drawn] - (radii[drawn] / TYPICAL_RADIUS_PX).log()
    return error.abs().sum() / max(error.numel(), 1000)


def _field_loss(
    network: CellNetwork, centres: Tensor, pyramid: list[Tensor], batch: Batch
) -> Tensor:
    """In fields without points, class whichever nuclei the network finds by itself."""
    fields = (batch.mostly >= 0).nonzero()[:, 0]
    found, xy, _ = find_peaks(centres.detach()[fields], 0.25)
    image = fields[found]
    described = network.describe(pyramid, torch.cat([image, image + CROPS]), xy.repeat(2, 1))
    kind, _, log_radii = (part.unflatten(0, (2, len(xy))) for part in described)
    mostly, radius = (
        batch.mostly[image],
        log_radii.detach().exp().mean(dim=(0, 2)) * TYPICAL_RADIUS_PX,
    )
    is_large = radius > radius.new_tensor(LARGE_RADIUS_PX)[mostly]
    losses = _cross_entropy(kind, kind.new_tensor(FIELD_KINDS)[mostly, is_large.long()])
    # Each field weighs the same, or the crowded lymphoid ones would drown the rest.
    return FIELD_WEIGHT * (losses / image.bincount()[image].clamp(min=20)).sum()


def _cross_entropy(logits: Tensor, expected: Tensor) -> Tensor:
    return -(logits.log_softmax(dim=2) * expected).sum(dim=2).mean(dim=0)


def _disagreement(logits: Tensor) -> Tensor:
    first, second = logits.softmax(dim=2)
    return (first - second).square().sum(dim=1)
