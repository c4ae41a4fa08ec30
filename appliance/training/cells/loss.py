"""What the cell network is taught: the labels, and to give a crop and its copy one answer."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from appliance.domain.cells import TIL_KINDS
from appliance.training.cells.batches import Batch
from appliance.training.cells.classes import (
    CELL_CLASSES,
    CELLS_IN_LYMPHOID_TISSUE,
    CELLS_IN_TISSUE,
    NUCLEUS_LIKELIHOODS,
    TISSUE_LIKELIHOODS,
    TissueLabel,
)
from appliance.training.cells.network import (
    CENTRE_STRIDE,
    COARSEST_STRIDE,
    TYPICAL_RADIUS_PX,
    Answer,
    CellNetwork,
    sample,
)
from appliance.training.cells.peaks import highest_nearby

CENTRE_WEIGHT = 12.0
"""The centre loss is a mean over pixels, most of them empty, so it needs lifting."""
PLACE_WEIGHT, PLAIN_TIL = 0.25, 0.75
"""A nucleus's place counts this much beside a label, and not at all against so likely a TIL."""
LYMPHOID_WEIGHT = 3.0
"""Tissue that is labelled lymphoid says more of its nuclei than a predicted class does."""
MISLABELLED = 0.005
"""The least likelihood of any class, so that one wrong label cannot outweigh many right ones."""
TEACHER_WEIGHT, AGREEMENT_WEIGHT, DRIFT_WEIGHT = 1.5, 2.0, 1.0
PEAKS, FAINTEST_PEAK = 160, 0.2


class Observed(NamedTuple):
    """All that the context network needs of some crops, so that it can be fitted without pixels."""

    evidence: Tensor
    tissue_label: Tensor
    marked_shares: Tensor
    marked_logits: Tensor
    nucleus_label: Tensor
    peak_shares: Tensor
    peak_logits: Tensor
    is_unlabelled_peak: Tensor


class CellLoss:
    """The losses of one network, on the device that it trains on."""

    def __init__(self, network: CellNetwork, device: torch.device) -> None:
        self._network, self._device = network, device
        self._of_nucleus, self._of_tissue, self._of_place = (
            torch.from_numpy(table).to(device)
            for table in (NUCLEUS_LIKELIHOODS, TISSUE_LIKELIHOODS, CELLS_IN_TISSUE)
        )
        self._of_lymphoid = torch.from_numpy(CELLS_IN_LYMPHOID_TISSUE).to(device)
        self._is_til = torch.tensor([kind in TIL_KINDS for kind in CELL_CLASSES], device=device)

    def from_labels(self, batch: Batch) -> Tensor:
        """Against the labels, and against its place for a nucleus that has none."""
        batch, answer = self._answered(batch)
        xy, is_unlabelled = _unlabelled_peaks(answer, batch)
        logits, shares = self._network.describe(answer, xy)[0], xy / batch.plain.shape[1]
        by_place = self._by_place(answer.tissue, batch.tissue_label, shares, logits, is_unlabelled)
        return self._labelled(answer, batch) + by_place

    @torch.no_grad()
    def observe(self, batch: Batch) -> Observed:
        batch, answer = self._answered(batch)
        alone = answer._replace(cell_priors=torch.zeros_like(answer.cell_priors))
        (xy, is_unlabelled), side_px = _unlabelled_peaks(answer, batch), batch.plain.shape[1]
        return Observed(
            answer.evidence.half(),
            batch.tissue_label,
            batch.xy / side_px,
            self._network.describe(alone, batch.xy)[0],
            batch.nucleus_label,
            xy / side_px,
            self._network.describe(alone, xy)[0],
            is_unlabelled,
        )

    def from_context(self, seen: Observed) -> Tensor:
        """The part of `from_labels` that depends on the context network."""
        tissue, priors = self._network.context(seen.evidence.float())
        marked = seen.marked_logits + sample(priors, seen.marked_shares)
        peaks = seen.peak_logits + sample(priors, seen.peak_shares)
        return (
            self._kinds(marked, seen.nucleus_label)
            + self._tissue(tissue, seen.tissue_label)
            + self._by_place(
                tissue, seen.tissue_label, seen.peak_shares, peaks, seen.is_unlabelled_peak
            )
        )

    def from_teacher(self, teacher: CellNetwork, batch: Batch) -> Tensor:
        """Of both views against the labels, against the teacher's answer, and against each other.

        The changed view is also moved against the network's strides, and its answer moved back.
        """
        batch = self._moved(batch)
        with torch.no_grad():
            taught = teacher(batch.plain, batch.is_tissue)
            xy, peak = _peaks(taught.centres)
            taught_logits, taught_radii = teacher.describe(taught, xy)
        x, y = (CENTRE_STRIDE * torch.randint(-4, 4, (2,))).tolist()
        rgb = torch.cat([batch.plain, batch.changed.roll((y, x), dims=(1, 2))])
        both = Batch(
            *(torch.cat([part, part]) for part in batch._replace(plain=peak, changed=peak))
        )
        answer = self._network(rgb, both.is_tissue)
        shift = torch.zeros_like(both.xy[:, :1])
        shift[len(xy) :, :, 0], shift[len(xy) :, :, 1] = x, y
        logits, radii = self._network.describe(answer, torch.cat([xy, xy]) + shift)
        answer = _moved_back(answer, x, y)

        centres, tissue, logits, radii = (
            each.unflatten(0, (2, -1))
            for each in (answer.centres, answer.tissue.movedim(1, -1), logits, radii)
        )
        like_teacher = (
            CENTRE_WEIGHT
            * functional.binary_cross_entropy_with_logits(
                centres, taught.centres.sigmoid().expand_as(centres)
            )
            + _per_crop(_divergence(logits, taught_logits), peak)
            + 0.5 * _per_crop((radii - taught_radii).abs().mean(dim=(0, 3)), peak)
            + _per_crop(
                _divergence(tissue, taught.tissue.movedim(1, -1)).flatten(1),
                batch.is_tissue.flatten(1),
            )
        )
        alike = (
            CENTRE_WEIGHT * centres.sigmoid().diff(dim=0).square().mean()
            + _per_crop(_difference(logits), peak)
            + _per_crop(_difference(tissue).flatten(1), batch.is_tissue.flatten(1))
        )
        return (
            self._labelled(answer, both._replace(xy=both.xy + shift))
            + TEACHER_WEIGHT * like_teacher
            + AGREEMENT_WEIGHT * alike
            + DRIFT_WEIGHT * self._drift(logits, peak)
        )

    def _moved(self, batch: Batch) -> Batch:
        return Batch(*(part.to(self._device, non_blocking=True) for part in batch))

    def _answered(self, batch: Batch) -> tuple[Batch, Answer]:
        """A third of the crops are seen plain, and the rest changed."""
        batch, third = self._moved(batch), len(batch.plain) // 3
        rgb = torch.cat([batch.plain[:third], batch.changed[third:]])
        return batch, self._network(rgb, batch.is_tissue)

    def _labelled(self, answer: Answer, batch: Batch) -> Tensor:
        errors = functional.binary_cross_entropy_with_logits(
            answer.centres, batch.centres, reduction="none"
        )
        centres = (errors * batch.centres_known).sum() / (
            batch.centres_known.sum() + errors[0].numel()
        )
        logits, log_radii = self._network.describe(answer, batch.xy)
        kinds = self._kinds(logits, batch.nucleus_label)
        drawn = batch.radii > 0
        errors = (log_radii - (batch.radii.clamp(min=1) / TYPICAL_RADIUS_PX).log()).abs()
        outlines = (errors * drawn).sum() / (drawn.sum() + 1000)
        return (
            CENTRE_WEIGHT * centres
            + kinds
            + outlines
            + self._tissue(answer.tissue, batch.tissue_label)
        )

    def _kinds(self, logits: Tensor, label: Tensor) -> Tensor:
        return 2 * _per_crop(_misfit(logits, self._of_nucleus[label]), label > 0)

    def _by_place(
        self, tissue: Tensor, tissue_label: Tensor, shares: Tensor, logits: Tensor, counts: Tensor
    ) -> Tensor:
        expected = sample(tissue.detach().softmax(dim=1), shares) @ self._of_place
        is_lymphoid = sample((tissue_label == TissueLabel.LYMPHOID)[:, None], shares) > 0.5
        misfit = _misfit(logits, torch.where(is_lymphoid, self._of_lymphoid, expected))
        doubtful = self._til_odds(logits.detach()).sigmoid() < PLAIN_TIL
        weight = torch.where(is_lymphoid[..., 0], LYMPHOID_WEIGHT, doubtful)
        return PLACE_WEIGHT * _per_crop(misfit * weight, counts)

    def _tissue(self, tissue: Tensor, label: Tensor) -> Tensor:
        """A few labelled points in a crop weigh nearly as much as a mask that covers it."""
        label = label.long().flatten(1)
        pixels = label.new_zeros(len(label), len(TissueLabel)).scatter_add(
            1, label, torch.ones_like(label)
        )
        weight = (label > 0) * (pixels.gather(1, label) + 3) ** -0.75
        misfit = _misfit(tissue.flatten(2).mT, self._of_tissue[label])
        return (misfit * weight).sum() / (weight.sum() + 1)

    def _til_odds(self, logits: Tensor) -> Tensor:
        tils, rest = (logits.masked_fill(out, -1e4) for out in (~self._is_til, self._is_til))
        return tils.logsumexp(dim=-1) - rest.logsumexp(dim=-1)

    def _drift(self, logits: Tensor, peak: Tensor) -> Tensor:
        """How far each crop's doubtful TILs move together from one view to the other.

        Cells that flip at random cancel in a slide's count; a stain that tips them all does not.
        """
        odds = self._til_odds(logits)
        chance = odds.detach().sigmoid().mean(dim=0)
        doubt = chance * (1 - chance) * peak
        moved = (doubt * (odds[0] - odds[1])).sum(dim=1)
        return (moved.square() / (doubt.sum(dim=1) + 0.5)).sum() / (peak.sum() + 100)


def _peaks(centres: Tensor) -> tuple[Tensor, Tensor]:
    """The positions and heights of each crop's highest peaks, padded with heights of 0."""
    chances = (centres.sigmoid() * (centres >= highest_nearby(centres[:, None])[:, 0])).flatten(1)
    peak, index = chances.topk(PEAKS, sorted=False)
    xy = torch.stack([index % centres.shape[2], index // centres.shape[2]], dim=2)
    return (xy + 0.5) * CENTRE_STRIDE, peak * (peak > FAINTEST_PEAK)


def _unlabelled_peaks(answer: Answer, batch: Batch) -> tuple[Tensor, Tensor]:
    """The peaks, and which of them lie in a crop whose nuclei are not all marked."""
    xy, peak = _peaks(answer.centres.detach())
    return xy, (peak > 0) & (batch.centres_known.float().mean(dim=(1, 2))[:, None] < 0.2)


def _moved_back(answer: Answer, x: int, y: int) -> Answer:
    """With the centres and the tissue of the second view where the first has them."""
    (centres, moved_centres), (tissue, moved_tissue) = (
        answer.centres.chunk(2),
        answer.tissue.chunk(2),
    )
    moved_centres = moved_centres.roll((-y // CENTRE_STRIDE, -x // CENTRE_STRIDE), dims=(1, 2))
    for axis, pixels in ((2, y), (3, x)):
        beside = moved_tissue.roll(-1 if pixels > 0 else 1, dims=axis)
        moved_tissue = moved_tissue.lerp(beside, abs(pixels) / COARSEST_STRIDE)
    return answer._replace(
        centres=torch.cat([centres, moved_centres]), tissue=torch.cat([tissue, moved_tissue])
    )


def _misfit(logits: Tensor, likelihoods: Tensor) -> Tensor:
    """Minus the log of the chance that the classes would have been given this label."""
    return -(logits.log_softmax(dim=-1) + likelihoods.clamp(min=MISLABELLED).log()).logsumexp(
        dim=-1
    )


def _divergence(views: Tensor, taught: Tensor) -> Tensor:
    return -(views.log_softmax(dim=-1) * taught.softmax(dim=-1)).sum(dim=-1).mean(dim=0)


def _difference(views: Tensor) -> Tensor:
    return views.softmax(dim=-1).diff(dim=0)[0].square().sum(dim=-1)


def _per_crop(losses: Tensor, weight: Tensor) -> Tensor:
    """A mean in which a crowded crop does not drown one with a few labels."""
    return ((losses * weight).sum(dim=1) / (weight.sum(dim=1) + 6)).mean()
