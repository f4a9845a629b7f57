"""What happens to the gradients before an update: checks, summing repeats, and clipping."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .._core.arguments.convert import as_tensor
from .._core.arguments.dtypes import FLOATS, widened
from .._core.dispatch.slices import Slices, is_slices, map_values, values_of
from .._core.distributed.dtensors import placed_like, whole
from .._core.surface.releases import DEFAULT
from .._core.torch_internals import PROCESS_GROUPS
from ..ops.math.clipping import clip_by_global_norm, clip_by_norm, global_norm
from .applying import summed_rows
from .options import CLIPS, LEGACY, Generation

Group: TypeAlias = dict[str, Any]
# For each group, the gradient of each parameter that has one, by the parameter's position.
Gradients: TypeAlias = list[dict[int, Tensor]]

_DENSE, _FLOATS = torch.strided, frozenset(FLOATS)
_ALTERING = (*CLIPS, "loss_scale_factor", "gradient_accumulation_steps")
_UNBOUNDED_IS_WHOLE = DEFAULT._replace(clip_by_infinity_is_identity=True)


def collected(
    owner: str, groups: Sequence[Group], pairs: Sequence[tuple[Any, Tensor]] | None
) -> Gradients:
    """The gradients in `pairs`, or else those in each parameter's `.grad`."""
    if pairs is None:
        gradients = [_from_grads(owner, group["params"]) for group in groups]
    else:
        gradients = _from_pairs(owner, groups, pairs)
    if PROCESS_GROUPS:
        for found, group in zip(gradients, groups, strict=True):
            found |= {i: placed_like(g, group["params"][i]) for i, g in found.items()}
    return gradients


def _from_pairs(
    owner: str, groups: Sequence[Group], pairs: Sequence[tuple[Any, Tensor]]
) -> Gradients:
    given = {weight: gradient for gradient, weight in pairs if gradient is not None}
    if pairs and not given:
        raise ValueError(f"{owner}: every gradient is None, so nothing would train")
    gradients = [
        {i: _checked(owner, given[w], w) for i, w in enumerate(group["params"]) if w in given}
        for group in groups
    ]
    if sum(map(len, gradients)) != len([g for g, _ in pairs if g is not None]):
        raise ValueError(
            f"{owner}: grads_and_vars must hold (gradient, parameter) pairs, with each "
            "parameter at most once and among those that the optimizer was made with"
        )
    return gradients


def _from_grads(owner: str, weights: Sequence[Tensor]) -> dict[int, Tensor]:
    found = {}
    for i, weight in enumerate(weights):
        if (gradient := weight.grad) is not None:
            dtype = weight.dtype
            # PyTorch has checked the shape and the device of a dense `.grad`.
            is_fit = gradient.layout is _DENSE and gradient.dtype is dtype and dtype in _FLOATS
            if not is_fit:
                gradient = _checked(owner, gradient, weight)
            found[i] = gradient
    return found


def is_declared_dense(weight: Tensor) -> bool:
    """Whether the user has asked for the update of a dense gradient, with `sparse = False`."""
    return getattr(weight, "sparse", None) is False


def _checked(owner: str, gradient: Any, weight: Tensor) -> Tensor:
    """`gradient` in the weight's dtype, and dense unless it is made of rows."""
    if isinstance(gradient, Tensor) and gradient.layout is not torch.strided:
        is_rows = (
            is_slices(gradient) and gradient.sparse_dim() == 1 and not is_declared_dense(weight)
        )
        gradient = gradient if is_rows else gradient.to_dense()
    else:
        gradient = as_tensor(owner, "a gradient", gradient, FLOATS, weight)
    if gradient.shape != weight.shape or gradient.device != weight.device:
        raise ValueError(
            f"{owner}: a gradient has shape {list(gradient.shape)} on {gradient.device}, but its "
            f"parameter has shape {list(weight.shape)} on {weight.device}"
        )
    return gradient if gradient.dtype == weight.dtype else gradient.to(weight.dtype)


def alters_gradients(group: Group) -> bool:
    """Whether any option stands between the gradients and the update."""
    for name in _ALTERING:  # noqa: SIM110 (a generator would cost twice as much)
        if group.get(name) is not None:
            return True
    return False


def unscaled(found: dict[int, Tensor], group: Group, generation: Generation) -> dict[int, Tensor]:
    """Without the loss scale, and with repeats summed if that has to come before clipping."""
    if generation.sums_repeats == "first" and limits_of(group, generation):
        found = {i: _summed(g) if g.is_sparse else g for i, g in found.items()}
    if factor := group.get("loss_scale_factor", 0):
        found = {i: map_values(lambda values: values / factor, g) for i, g in found.items()}
    return found


def _summed(gradient: Tensor) -> Tensor:
    ids, rows = summed_rows(gradient, values_of(gradient))
    return Slices.call(rows, ids, len(gradient))


def limits_of(group: Mapping[str, Any], generation: Generation) -> dict[str, float]:
    """The clips that take effect. After the legacy optimizers, that is the first which is not 0."""
    given = [(name, group[name]) for name in CLIPS if group.get(name) is not None]
    return dict(given if generation is LEGACY else [clip for clip in given if clip[1]][:1])


def _clipped_by_value(found: dict[int, Tensor], limit: float) -> dict[int, Tensor]:
    return {i: map_values(lambda v: v.clamp(-limit, limit), g) for i, g in found.items()}


def _clipped_by_norm(
    found: dict[int, Tensor], bound: float, joined: Sequence[Sequence[int]]
) -> dict[int, Tensor]:
    """The parameters in each list of `joined` are one variable in TensorFlow, with one norm."""
    results: dict[int, Tensor] = {}
    for places in joined:
        if given := [i for i in places if i in found]:
            rows = torch.stack([whole(found[i]) for i in given])
            rows = clip_by_norm(rows, bound, rules=_UNBOUNDED_IS_WHOLE)
            results |= {i: placed_like(rows[row], found[i]) for row, i in enumerate(given)}
    return {
        i: results[i] if i in results else clip_by_norm(g, bound, rules=_UNBOUNDED_IS_WHOLE)
        for i, g in found.items()
    }


def clipped(gradients: Gradients, groups: Sequence[Group], generation: Generation) -> Gradients:
    # Keras 3 makes slices dense as it scales them to the global norm.
    loses_slices = generation.sums_repeats == "after squaring"

    results, sharing = [], []
    for found, group in zip(gradients, groups, strict=True):
        limits = limits_of(group, generation)
        if "clipvalue" in limits:
            found = _clipped_by_value(found, limits["clipvalue"])
        if "clipnorm" in limits:
            found = _clipped_by_norm(found, limits["clipnorm"], group.get("joined", ()))
        results.append(found)
        if "global_clipnorm" in limits and found:
            sharing.append((found, limits["global_clipnorm"]))
    if sharing:
        norm = global_norm([widened(values_of(g)) for found, _ in sharing for g in found.values()])
        for found, bound in sharing:
            scaled, _ = clip_by_global_norm(
                list(found.values()), bound, norm, rules=_UNBOUNDED_IS_WHOLE
            )
            for i, g in zip(list(found), scaled, strict=True):
                assert g is not None
                found[i] = g.to_dense() if loses_slices else g
    return results
