"""The ops that ported models call most, on the shapes that they have there.

Each has one spelling that serves TensorFlow and us, and PyTorch's usual one. A spelling takes its
package as an argument, so that no peer has to import another.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]
Shape = tuple[int, ...]
Rng = np.random.Generator
# The inputs that are differentiated, and those that are not.
Draw = Callable[[Rng, Shape], tuple[list[Array], list[Array]]]


class ModelOp(NamedTuple):
    family: str
    shapes: tuple[Shape, ...]
    draw: Draw
    spelled: Callable[..., Any]
    eager: Callable[..., Any]


def _normal(rng: Rng, shape: Shape) -> Array:
    return rng.standard_normal(shape, dtype=np.float32)


def _near_one(rng: Rng, shape: Shape) -> Array:
    """Long products of these neither overflow nor sink into the subnormals."""
    return np.exp(0.01 * _normal(rng, shape))


def zipf(rng: Rng, size: int, count: int) -> Array:
    """Ids below `size`. As in a vocabulary, id n comes in proportion to 1 / (n + 1)."""
    weights = 1 / np.arange(1, size + 1)
    return rng.choice(size, count, p=weights / weights.sum())


def _data(*kinds: Callable[[Rng, Shape], Array]) -> Draw:
    return lambda rng, shape: ([kind(rng, shape) for kind in kinds], [])


def _picks(axis: int, batched: bool = False) -> Draw:
    def draw(rng: Rng, shape: Shape) -> tuple[list[Array], list[Array]]:
        count = (shape[0], shape[axis] // 2) if batched else shape[axis] // 2
        return [_normal(rng, shape)], [rng.integers(shape[axis], size=count)]

    return draw


def _skewed_picks(rng: Rng, shape: Shape) -> tuple[list[Array], list[Array]]:
    return [_normal(rng, shape)], [zipf(rng, shape[0], shape[0])]


def _skewed_updates(rng: Rng, shape: Shape) -> tuple[list[Array], list[Array]]:
    """Updates of one row are equal, since the peers differ on which wins."""
    ids = zipf(rng, shape[0], shape[0] // 2)
    return [_near_one(rng, shape), _near_one(rng, shape)[ids]], [ids[:, None]]


def _places(depth: int, table: bool = True, updates: bool = True) -> Draw:
    """An eighth of the rows or elements. None repeats, since the peers differ on which wins."""

    def draw(rng: Rng, shape: Shape) -> tuple[list[Array], list[Array]]:
        slots = int(np.prod(shape[:depth]))
        chosen = rng.choice(slots, slots // 8, replace=False)
        shapes = [shape] * table + [(len(chosen), *shape[depth:])] * updates
        indices = np.stack(np.unravel_index(chosen, shape[:depth]), -1)
        return [_normal(rng, each) for each in shapes], [indices]

    return draw


def _classes(rng: Rng, shape: Shape) -> tuple[list[Array], list[Array]]:
    return [_normal(rng, shape)], [rng.integers(shape[-1], size=shape[:-1])]


def _shares(rng: Rng, shape: Shape) -> tuple[list[Array], list[Array]]:
    weights = rng.random(shape, dtype=np.float32)
    return [_normal(rng, shape)], [weights / weights.sum(-1, keepdims=True)]


def _bags(length: int, is_skewed: bool = False) -> Draw:
    def draw(rng: Rng, shape: Shape) -> tuple[list[Array], list[Array]]:
        bags = shape[0] // 16
        ids = np.repeat(np.arange(bags), length)
        count = len(ids)
        sources = zipf(rng, shape[0], count) if is_skewed else rng.integers(shape[0], size=count)
        return [_normal(rng, shape)], [sources, ids, np.arange(bags) * length]

    return draw


def _filtered(size: int, channels: int) -> Draw:
    return lambda rng, shape: (
        [_normal(rng, shape), _normal(rng, (size, size, shape[-1], channels)) / shape[-1]],
        [],
    )


X, POSITIVE = _data(_normal), _data(_near_one)
# A Transformer's activations, a convolution's maps, and the logits of classes and of a vocabulary.
TOKENS, MAPS, CLASSES, WORDS = (16, 128, 1024), (8, 56, 56, 64), (2048, 1000), (64, 32000)
TABLES, ACTIVATIONS, LOGITS = ((32768, 64), (4096, 512)), (TOKENS, MAPS), (CLASSES, WORDS)
SMALL = (256, 32)

MODEL_OPS: dict[str, ModelOp] = {}


def _add(family: str, shapes: tuple[Shape, ...], draw: Draw, ops: dict[str, Any]) -> None:
    MODEL_OPS.update({name: ModelOp(family, shapes, draw, *pair) for name, pair in ops.items()})


def _called(name: str, eager_name: str, *args: Any, **eager_options: Any) -> tuple[Any, Any]:
    """`tf.math.<name>` and `torch.<eager_name>`, with the same arguments."""
    return (
        lambda tf, *inputs: getattr(tf.math, name)(*inputs, *args),
        lambda torch, *inputs: getattr(torch, eager_name)(*inputs, *args, **eager_options),
    )


def _top_k(k: int) -> tuple[Any, Any]:
    return lambda tf, x: tf.math.top_k(x, k).values, lambda _, x: x.topk(k).values


def _bag(mode: str) -> tuple[Any, Any]:
    return (
        lambda tf, x, sources, ids, _: getattr(tf.sparse, f"segment_{mode}")(x, sources, ids),
        lambda torch, x, sources, _, starts: torch.nn.functional.embedding_bag(
            sources, x, starts, mode=mode
        ),
    )


def _loss(name: str, eager_name: str) -> tuple[Any, Any]:
    return (
        lambda tf, x, labels: getattr(tf.nn, f"{name}_cross_entropy_with_logits")(labels, x),
        lambda torch, *pair: getattr(torch.nn.functional, eager_name)(*pair, reduction="none"),
    )


def _conv(size: int, stride: int, name: str = "conv2d") -> tuple[Any, Any]:
    def eager(torch: Any, x: Any, w: Any) -> Any:
        # "SAME" puts an odd element of padding at the end.
        before, odd = divmod(max(size - stride, 0), 2)
        x = torch.nn.functional.pad(x, (0, 1, 0, 1)) if odd else x
        return torch.conv2d(x, w, None, stride, before, 1, x.shape[1] // w.shape[1])

    return lambda tf, x, w: getattr(tf.nn, name)(x, w, [1, stride, stride, 1], "SAME"), eager


# fmt: off
_add("gathers", TABLES, _picks(0), {
    "gather rows": (lambda tf, x, i: tf.gather(x, i), lambda _, x, i: x.index_select(0, i))})
_add("gathers", LOGITS, _picks(1), {
    "gather columns": (lambda tf, x, i: tf.gather(x, i, axis=1),
                       lambda _, x, i: x.index_select(1, i))})
_add("gathers", LOGITS, _picks(1, batched=True), {
    "gather batched": (lambda tf, x, i: tf.gather(x, i, batch_dims=1),
                       lambda _, x, i: x.gather(1, i))})
_add("gathers", (TOKENS, CLASSES), _places(2, updates=False), {
    "gather_nd": (lambda tf, x, i: tf.gather_nd(x, i), lambda _, x, i: x[i.unbind(-1)])})
_add("scatters", TABLES, _places(1, table=False), {
    "scatter_nd": (lambda tf, u, i: tf.scatter_nd(i, u, [8 * u.shape[0], u.shape[1]]),
                   lambda _, u, i: u.new_zeros(8 * len(u), u.shape[1]).index_add_(0, i[:, 0], u))})
_add("scatters", (TOKENS, CLASSES), _places(2), {
    "tensor_scatter_nd_add": (lambda tf, x, u, i: tf.tensor_scatter_nd_add(x, i, u),
                              lambda _, x, u, i: x.index_put(i.unbind(-1), u, accumulate=True)),
    "tensor_scatter_nd_update": (lambda tf, x, u, i: tf.tensor_scatter_nd_update(x, i, u),
                                 lambda _, x, u, i: x.index_put(i.unbind(-1), u))})
_add("top_k", ((32768, 64),), X, {"top_k 2": _top_k(2)})
_add("top_k", ((8192, 256),), X, {"top_k 8": _top_k(8)})
_add("top_k", (WORDS, (16, 128000)), X, {"top_k 40": _top_k(40)})
_add("pointwise", ACTIVATIONS, _data(_normal, _normal), {
    "maximum": _called("maximum", "maximum")})
_add("pointwise", ACTIVATIONS, X, {
    "minimum with 0": (lambda tf, x: tf.minimum(x, 0.0), lambda _, x: x.clamp(max=0)),
    "clip_by_value": (lambda tf, x: tf.clip_by_value(x, -1.0, 1.0), lambda _, x: x.clamp(-1, 1)),
    "abs": _called("abs", "abs")})
_add("pointwise", ACTIVATIONS, POSITIVE, {
    "pow 3": _called("pow", "pow", 3.0),
    "pow 2.2": _called("pow", "pow", 2.2),
    "sqrt": _called("sqrt", "sqrt"),
    "rsqrt": _called("rsqrt", "rsqrt")})
_add("reductions", ACTIVATIONS, X, {
    "reduce_sum": _called("reduce_sum", "sum", -1),
    "reduce_mean": _called("reduce_mean", "mean", 1),
    "reduce_max": _called("reduce_max", "amax", 1),
    "reduce_variance": _called("reduce_variance", "var", -1, correction=0)})
_add("reductions", LOGITS, X, {"reduce_logsumexp": _called("reduce_logsumexp", "logsumexp", -1)})
_add("reductions", TABLES, POSITIVE, {"reduce_prod": _called("reduce_prod", "prod", -1)})
_add("norms", TABLES, X, {
    "norm": (lambda tf, x: tf.norm(x), lambda torch, x: torch.linalg.vector_norm(x)),
    "norm of rows": (lambda tf, x: tf.norm(x, axis=-1),
                     lambda torch, x: torch.linalg.vector_norm(x, dim=-1)),
    "l2_normalize": (lambda tf, x: tf.math.l2_normalize(x, -1),
                     lambda torch, x: torch.nn.functional.normalize(x, dim=-1))})
_add("scans", (TOKENS, WORDS), POSITIVE, {
    "cumsum": _called("cumsum", "cumsum", 1),
    "cumprod": _called("cumprod", "cumprod", 1)})
_add("cross-entropies", LOGITS, _classes, {
    "sparse softmax loss": _loss("sparse_softmax", "cross_entropy")})
_add("cross-entropies", LOGITS, _shares, {
    "softmax loss": _loss("softmax", "cross_entropy"),
    "sigmoid loss": _loss("sigmoid", "binary_cross_entropy_with_logits")})

_add("bags", ((65536, 64), (16384, 256)), _bags(20), {
    "sparse.segment_sum of 20": _bag("sum"), "sparse.segment_mean of 20": _bag("mean")})
_add("bags", ((262144, 16),), _bags(4), {
    "sparse.segment_sum of 4": _bag("sum"), "sparse.segment_mean of 4": _bag("mean")})

def _add_skewed(name: str, shapes: tuple[Shape, ...], draw: Draw) -> None:
    MODEL_OPS[f"{name}, Zipf ids"] = MODEL_OPS[name]._replace(
        family="skewed", shapes=shapes, draw=draw)

_add_skewed("gather rows", (TABLES[0], (262144, 8)), _skewed_picks)
_add_skewed("tensor_scatter_nd_add", TABLES[:1], _skewed_updates)
_add_skewed("tensor_scatter_nd_update", TABLES[:1], _skewed_updates)
_add_skewed("sparse.segment_sum of 20", ((65536, 64),), _bags(20, is_skewed=True))

# Layers of ResNet50, and then of MobileNetV2.
_add("windows", ((8, 224, 224, 3),), _filtered(7, 64), {"conv2d 7×7 stride 2": _conv(7, 2)})
_add("windows", (MAPS,), _filtered(3, 64), {"conv2d 3×3": _conv(3, 1)})
_add("windows", ((8, 14, 14, 256),), _filtered(3, 256), {"conv2d 3×3, deep": _conv(3, 1)})
_add("windows", ((8, 14, 14, 1024), (8, 56, 56, 24)), _filtered(1, 256), {
    "conv2d 1×1": _conv(1, 1)})
_add("windows", ((8, 56, 56, 144), (8, 14, 14, 384)), _filtered(3, 1), {
    "depthwise_conv2d": _conv(3, 1, "depthwise_conv2d"),
    "depthwise_conv2d stride 2": _conv(3, 2, "depthwise_conv2d")})
_add("windows", ((8, 112, 112, 64),), X, {
    "max_pool2d": (lambda tf, x: tf.nn.max_pool2d(x, 3, 2, "SAME"),
                   lambda torch, x: torch.max_pool2d(x, 3, 2, ceil_mode=True))})
_add("windows", ((8, 7, 7, 2048), (8, 7, 7, 1280)), X, {
    "avg_pool2d": (lambda tf, x: tf.nn.avg_pool2d(x, 7, 1, "VALID"),
                   lambda torch, x: torch.nn.functional.avg_pool2d(x, 7, 1))})

_add("random", (TOKENS, (256, 1024), SMALL), lambda rng, shape: ([], [_normal(rng, shape)]), {
    "stateless_uniform": (lambda tf, like: tf.random.stateless_uniform(like.shape, [1, 2]),
                          lambda torch, like: torch.rand(like.shape))})
# fmt: on
