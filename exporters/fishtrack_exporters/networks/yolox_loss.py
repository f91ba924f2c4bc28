"""YOLOX's loss and its SimOTA assignment, for a whole batch at once.

The official code compares every box with every cell, image by image. Only the nine cells of each level round
a box's centre can be given to it, so only those are looked at here, also for how many it gets.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from fishtrack_backends.grid import Size, cells, levels
from fishtrack_exporters.datasets.records import UNSURE

_BOX_WEIGHT = 5.0
_OVERLAP_COST = 3.0
_MOST_CELLS = 10  # for one box
_UNSURE_OVERLAP = 0.4  # IoU with a box that may be a fish, above which a prediction is not called wrong
_NEVER = 1e9  # the cost of a cell outside the picture


def yolox_loss(raw: Tensor, boxes: Sequence[Tensor], size: Size, strides: tuple[int, ...]) -> Tensor:
    """`raw` is (B, cells, 5 + classes) logits. `boxes` has rows of x1, y1, x2, y2, class for each image."""
    grid = torch.from_numpy(cells(size, strides)).to(raw)
    truth = torch.cat([functional.pad(rows, (0, 1), value=image) for image, rows in enumerate(boxes)])
    truth = truth[truth[:, 4] != UNSURE]
    with torch.no_grad():
        box, cell = _assign(raw, truth, grid, size, strides)
        weights = _objectness_weights(raw, boxes, grid)
    truth, grid = truth[box], grid[cell]
    image = truth[:, 5].long()
    chosen, is_fish = raw[image, cell], torch.zeros_like(weights)
    is_fish[image, cell] = weights[image, cell] = 1
    overlap = _iou(_decode(chosen, grid), truth)
    classes = functional.one_hot(truth[:, 4].long(), raw.shape[2] - 5) * overlap.detach()[:, None]
    total = (
        _BOX_WEIGHT * (1 - overlap**2).sum()
        + functional.binary_cross_entropy_with_logits(raw[..., 4], is_fish, weights, reduction="sum")
        + functional.binary_cross_entropy_with_logits(chosen[:, 5:], classes, reduction="sum")
        # Unlike the IoU loss, this also pulls on a box that misses its fish.
        + (chosen[:, :4] - _encode(truth, grid)).abs().sum()
    )
    return total / max(len(cell), 1)


def _assign(
    raw: Tensor, truth: Tensor, grid: Tensor, size: Size, strides: tuple[int, ...]
) -> tuple[Tensor, Tensor]:
    """Pairs of a row of `truth` and a cell that is to predict it."""
    near, is_inside = _cells_near((truth[:, :2] + truth[:, 2:4]) / 2, size, strides)
    image = truth[:, 5:].long()
    predicted = raw[image, near]
    overlap = _iou(_decode(predicted, grid[near]), truth[:, None]).nan_to_num() * is_inside
    scores = (predicted[..., 5:].sigmoid() * predicted[..., 4:5].sigmoid()).sqrt().nan_to_num()
    wanted = functional.one_hot(truth[:, 4].long(), scores.shape[2]).to(scores)[:, None].expand_as(scores)
    cost = functional.binary_cross_entropy(scores, wanted, reduction="none").sum(dim=2)
    cost = (cost - _OVERLAP_COST * (overlap + 1e-8).log()).masked_fill(~is_inside, _NEVER)
    counts = overlap.topk(_MOST_CELLS).values.sum(dim=1, keepdim=True).floor().clamp(min=1)
    box, place = torch.where((cost.argsort(stable=True).argsort() < counts) & is_inside)
    # A cell that two boxes want goes to the one that it suits better.
    cell = near[box, place]
    key = image[box, 0] * len(grid) + cell
    order = cost[box, place].argsort(stable=True)
    order = order[key[order].argsort(stable=True)]
    first = order[key[order].diff(prepend=key.new_tensor([-1])) > 0]
    return box[first], cell[first]


def _cells_near(centres: Tensor, size: Size, strides: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """(boxes, 9 x levels): the cells round each centre, and whether each lies in the picture."""
    steps = torch.cartesian_prod(*[torch.arange(-1, 2, device=centres.device)] * 2)
    near, is_inside, start = [], [], 0
    for (height, width), stride in zip(levels(size, strides), strides, strict=True):
        column, row = ((centres / stride).long()[:, None] + steps).unbind(dim=2)
        is_inside.append((column >= 0) & (column < width) & (row >= 0) & (row < height))
        near.append((start + row * width + column) * is_inside[-1])
        start += height * width
    return torch.cat(near, dim=1), torch.cat(is_inside, dim=1)


def _objectness_weights(raw: Tensor, boxes: Sequence[Tensor], grid: Tensor) -> Tensor:
    """(B, cells): 0 where a cell predicts what may be a fish, so that it is not taught as background."""
    weights = torch.ones_like(raw[..., 4])
    for image, rows in enumerate(boxes):
        if len(unsure := rows[rows[:, 4] == UNSURE, :4]):
            weights[image] = box_iou(_decode(raw[image], grid), unsure).amax(dim=1) < _UNSURE_OVERLAP
    return weights


def _decode(raw: Tensor, grid: Tensor) -> Tensor:
    centres = (raw[..., :2] + grid[..., :2]) * grid[..., 2:]
    halves = raw[..., 2:4].exp() * grid[..., 2:] / 2
    return torch.cat([centres - halves, centres + halves], dim=-1)


def _encode(boxes: Tensor, grid: Tensor) -> Tensor:
    low, high = boxes[:, :2] / grid[:, 2:], boxes[:, 2:4] / grid[:, 2:]
    return torch.cat([(low + high) / 2 - grid[:, :2], (high - low + 1e-8).log()], dim=1)


def _iou(a: Tensor, b: Tensor) -> Tensor:
    """Of boxes in the same places, where torchvision's compares all with all."""
    shared = (torch.minimum(a[..., 2:4], b[..., 2:4]) - torch.maximum(a[..., :2], b[..., :2])).clamp(min=0)
    common, first, second = (
        sides[..., 0] * sides[..., 1]
        for sides in (shared, a[..., 2:4] - a[..., :2], b[..., 2:4] - b[..., :2])
    )
    return common / (first + second - common + 1e-16)
