"""Non-max suppression.

A box is two opposite corners, [y, x, y, x]. Boxes are chosen by falling score, the first among
equals, and only if that is above `score_threshold`. Each drops those whose intersection with it,
over their union, is above `iou_threshold`. Indices are int32.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..._core.arguments.checks import check_rank, check_shape, common_device
from ..._core.arguments.convert import SizeLike, TensorLike, as_operands, as_size, as_tensor
from ..._core.arguments.dtypes import FLOATS, REAL, widened
from ..._core.arguments.memory import check_fits_memory
from ..._core.dispatch.binding import Context, Derivatives, Saved, bind
from ..._core.surface.registry import op
from ..._kernels.identities import checked
from ..._kernels.looped import Looped, refuse_onnx


def _overlaps(low: Tensor, high: Tensor, areas: Tensor, chosen: Tensor) -> Tensor:
    """Of each row's chosen box with all of that row. Corners are [rows, 2, boxes]."""
    at = chosen[:, None].expand(-1, 2, 1)
    sides = (high.minimum(high.gather(2, at)) - low.maximum(low.gather(2, at))).clamp(min=0)
    shared, own = sides[:, 0] * sides[:, 1], areas.gather(1, chosen)
    return torch.where((areas > 0) & (own > 0), shared / (areas + own - shared), 0)


@bind("suppress")
class Suppress(Looped[[Tensor, Tensor, Tensor, int], tuple[Tensor, Tensor]]):
    """For each row, the indices of `size` chosen boxes and their scores, padded with −1 and 0.

    `limits` holds the two thresholds and sigma.
    """

    signature = "(Tensor boxes, Tensor scores, Tensor limits, SymInt size) -> (Tensor, Tensor)"
    is_differentiable = False

    @classmethod
    def fake(
        cls, boxes: Tensor, scores: Tensor, limits: Tensor, size: int
    ) -> tuple[Tensor, Tensor]:
        shape = scores.shape[0], size
        return scores.new_empty(shape, dtype=torch.int64), scores.new_empty(shape)

    @classmethod
    def portable(
        cls, boxes: Tensor, scores: Tensor, limits: Tensor, size: int
    ) -> tuple[Tensor, Tensor]:
        refuse_onnx("non_max_suppression")
        indices, kept = cls.fake(boxes, scores, limits, size)
        indices, kept = indices.fill_(-1), kept.zero_()
        most_overlap, least_score, sigma = limits.tolist()
        is_left = scores > least_score
        # Most boxes are below the threshold, so the candidates move to the front.
        count = int(is_left.sum(1).max()) if is_left.numel() else 0
        order = is_left.logical_not().byte().argsort(dim=1, stable=True)[:, :count]
        is_left, given = is_left.gather(1, order), scores.gather(1, order)
        corners = boxes.gather(1, order[..., None].expand(-1, -1, 4)).mT.contiguous()
        low, high = corners[:, :2].minimum(corners[:, 2:]), corners[:, :2].maximum(corners[:, 2:])
        areas, scores = (high - low).prod(1), given
        for turn in range(min(size, count)):
            # A negative score rises as it fades, but keeps its place in the queue.
            chosen = torch.where(is_left, scores.minimum(given), -math.inf).argmax(1, keepdim=True)
            is_found = is_left.gather(1, chosen)
            if not is_found.any():
                break
            indices[:, turn, None] = torch.where(is_found, order.gather(1, chosen), -1)
            kept[:, turn, None] = torch.where(is_found, scores.gather(1, chosen), 0)
            overlaps = _overlaps(low, high, areas, chosen)
            if sigma > 0:
                scores = scores * (-0.5 / sigma * overlaps * overlaps).exp()
            is_dropped = ~(scores > least_score) if sigma > 0 else overlaps > most_overlap
            is_left = (is_left & ~is_dropped).scatter(1, chosen, False)
        return indices, kept

    @classmethod
    def save(cls, ctx: Context, out: tuple[Tensor, Tensor], *inputs: Any, **_: Any) -> Saved:
        ctx.mark_non_differentiable(*out)
        return ()

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Any:
        return None, None


def _suppressed(
    op: str, boxes: Tensor, scores: Tensor, size: int, limits: Sequence[TensorLike]
) -> tuple[Tensor, Tensor]:
    """For [rows, boxes, 4] and [rows, boxes]."""
    common_device(op, {"boxes": boxes, "scores": scores})
    check_fits_memory(op, "the size", size, [scores.shape[0], size], scores)
    wide, numbers = widened(scores.detach()), []
    for name, limit in zip(
        ("iou_threshold", "score_threshold", "soft_nms_sigma"), limits, strict=True
    ):
        number = as_tensor(op, name, limit, REAL).detach().to(wide.device, wide.dtype)
        check_rank(op, name, number, 0)
        numbers.append(number)
    overlap, score, sigma = numbers
    overlap = checked(
        op, "iou_threshold", overlap, (overlap >= 0) & (overlap <= 1), "must be from 0 to 1"
    )
    sigma = checked(op, "soft_nms_sigma", sigma, sigma >= 0, "must not be negative")
    settings = torch.stack([overlap, score, sigma])
    indices, kept = Suppress.call(boxes.detach().to(wide.dtype), wide, settings, size)
    return indices, kept.to(scores.dtype)


class Selection(NamedTuple):
    selected_indices: Tensor
    selected_scores: Tensor
    valid_outputs: Tensor


def _selection(
    op: str,
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: SizeLike,
    limits: Sequence[TensorLike],
    pads: bool,
) -> Selection:
    corners, marks = as_operands(op, boxes, scores, FLOATS, ("boxes", "scores"))
    check_rank(op, "scores", marks, 1)
    check_shape(op, "boxes", corners, [marks.shape[0], 4])
    size = as_size(op, "max_output_size", max_output_size)
    if not pads and not torch.compiler.is_compiling():
        size = min(size, marks.shape[0])
    (indices,), (kept,) = _suppressed(op, corners[None], marks[None], size, limits)
    is_chosen = indices >= 0
    count = is_chosen.sum().int()
    if pads:
        return Selection(indices.clamp(min=0).int(), kept, count)
    (places,) = torch.where(is_chosen)
    return Selection(indices[places].int(), kept[places], count)


@op("image.non_max_suppression", thin=True)
def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: SizeLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    name: str | None = None,
) -> Tensor:
    """The indices of the chosen boxes.

    Gradient: none.
    """
    limits = iou_threshold, score_threshold, 0.0
    return _selection("non_max_suppression", boxes, scores, max_output_size, limits, False)[0]


@op("image.non_max_suppression_with_scores", thin=True)
def non_max_suppression_with_scores(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: SizeLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    soft_nms_sigma: TensorLike = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The indices of the chosen boxes, and their scores.

    With a positive sigma, a box drops no other, but scales its score by exp(−overlap² / 2·sigma).

    Gradient: none.
    """
    op, limits = "non_max_suppression_with_scores", (iou_threshold, score_threshold, soft_nms_sigma)
    return _selection(op, boxes, scores, max_output_size, limits, False)[:2]


@op("raw_ops.NonMaxSuppressionV5", thin=True)
def non_max_suppression_v5(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: SizeLike,
    iou_threshold: TensorLike,
    score_threshold: TensorLike,
    soft_nms_sigma: TensorLike,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
) -> Selection:
    """`non_max_suppression_with_scores`, and the count. Padding, with zeros, fixes the shapes.

    Gradient: none.
    """
    op, limits = "NonMaxSuppressionV5", (iou_threshold, score_threshold, soft_nms_sigma)
    return _selection(op, boxes, scores, max_output_size, limits, bool(pad_to_max_output_size))


class Detections(NamedTuple):
    nmsed_boxes: Tensor
    nmsed_scores: Tensor
    nmsed_classes: Tensor
    valid_detections: Tensor


@op("image.combined_non_max_suppression", thin=True)
def combined_non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size_per_class: SizeLike,
    max_total_size: SizeLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: TensorLike = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> Detections:
    """For each image, the best of the boxes that each class chooses, padded with zeros.

    `scores` is [batch, boxes, classes], and `boxes` is [batch, boxes, 1 or classes, 4].
    `pad_per_class` pads no further than the classes could fill, and `clip_boxes` clips to [0, 1].
    Among equal scores TensorFlow's order is arbitrary.

    Gradient: none.
    """
    op = "combined_non_max_suppression"
    corners, marks = as_operands(op, boxes, scores, FLOATS, ("boxes", "scores"))
    check_rank(op, "scores", marks, 3)
    check_rank(op, "boxes", corners, 4)
    batch, count, classes = marks.shape
    check_shape(op, "boxes", corners, [batch, count, 1 if corners.shape[2] == 1 else classes, 4])
    each = as_size(op, "max_output_size_per_class", max_output_size_per_class, 1)
    total = as_size(op, "max_total_size", max_total_size, 1)
    total = min(total, each * classes) if pad_per_class else total

    rows = corners.detach().expand(-1, -1, classes, -1).transpose(1, 2).flatten(0, 1)
    limits = iou_threshold, score_threshold, 0.0
    indices, kept = _suppressed(op, rows, marks.mT.flatten(0, 1), each, limits)
    # The index −1 and the padding read a box of zeros.
    padded = F.pad(corners.detach().transpose(1, 2), (0, 0, 1, 0)).expand(-1, classes, -1, -1)
    chosen = padded.gather(2, (indices + 1).view(batch, classes, each, 1).expand(-1, -1, -1, 4))
    chosen = F.pad(chosen.reshape(batch, classes * each, 4), (0, 0, 0, total))
    keys = torch.where(indices >= 0, kept, -math.inf).reshape(batch, classes * each)
    keys, order = F.pad(keys, (0, total), value=-math.inf).sort(dim=1, descending=True, stable=True)
    keys, order = keys[:, :total], order[:, :total]
    best, is_valid = chosen.gather(1, order[..., None].expand(-1, -1, 4)), keys > -math.inf
    return Detections(
        best.clamp(0, 1) if clip_boxes else best,
        torch.where(is_valid, keys, 0),
        torch.where(is_valid, order // each, 0).to(marks.dtype),
        is_valid.sum(1).int(),
    )
