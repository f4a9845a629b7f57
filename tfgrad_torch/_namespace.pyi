# Written by `make api` from the declarations. Do not edit.
from types import ModuleType

import tfgrad_torch as _tg

def compat(release: str, *, sparse_gradients: bool = False) -> Namespace:
    """The whole API, following a TensorFlow release such as "2.21.0".

    `release` is a `tf.__version__` string. With `sparse_gradients`, `gather` and `gather_nd` give
    a sparse gradient wherever TensorFlow gives `IndexedSlices`. Namespaces hold no global state, so
    several work side by side, across threads and under `torch.compile`.
    """

class Namespace(ModuleType):
    __version__: str
    GradientTape = _tg.GradientTape
    UnconnectedGradients = _tg.UnconnectedGradients
    abs = staticmethod(_tg.abs)
    ceil = staticmethod(_tg.ceil)
    clip_by_global_norm = staticmethod(_tg.clip_by_global_norm)
    clip_by_norm = staticmethod(_tg.clip_by_norm)
    clip_by_value = staticmethod(_tg.clip_by_value)
    compat = staticmethod(_tg.compat)
    cond = staticmethod(_tg.cond)
    cumprod = staticmethod(_tg.cumprod)
    cumsum = staticmethod(_tg.cumsum)
    default_gradient = _tg.default_gradient
    div_no_nan = staticmethod(_tg.div_no_nan)
    divide_no_nan = staticmethod(_tg.divide_no_nan)
    dynamic_partition = staticmethod(_tg.dynamic_partition)
    dynamic_stitch = staticmethod(_tg.dynamic_stitch)
    floor = staticmethod(_tg.floor)
    floormod = staticmethod(_tg.floormod)
    functions = _tg.functions
    gather = staticmethod(_tg.gather)
    gather_nd = staticmethod(_tg.gather_nd)
    gradients = staticmethod(_tg.gradients)
    keras = _tg.keras
    l2_normalize = staticmethod(_tg.l2_normalize)
    linalg = _tg.linalg
    math = _tg.math
    maximum = staticmethod(_tg.maximum)
    minimum = staticmethod(_tg.minimum)
    mod = staticmethod(_tg.mod)
    mul_no_nan = staticmethod(_tg.mul_no_nan)
    multiply_no_nan = staticmethod(_tg.multiply_no_nan)
    nextafter = staticmethod(_tg.nextafter)
    nn = _tg.nn
    norm = staticmethod(_tg.norm)
    nth_element = staticmethod(_tg.nth_element)
    one_hot = staticmethod(_tg.one_hot)
    parallel_dynamic_stitch = staticmethod(_tg.parallel_dynamic_stitch)
    pow = staticmethod(_tg.pow)
    reciprocal = staticmethod(_tg.reciprocal)
    reciprocal_no_nan = staticmethod(_tg.reciprocal_no_nan)
    reduce_euclidean_norm = staticmethod(_tg.reduce_euclidean_norm)
    reduce_max = staticmethod(_tg.reduce_max)
    reduce_mean = staticmethod(_tg.reduce_mean)
    reduce_min = staticmethod(_tg.reduce_min)
    reduce_prod = staticmethod(_tg.reduce_prod)
    reduce_std = staticmethod(_tg.reduce_std)
    reduce_sum = staticmethod(_tg.reduce_sum)
    reduce_variance = staticmethod(_tg.reduce_variance)
    round = staticmethod(_tg.round)
    rsqrt = staticmethod(_tg.rsqrt)
    scatter_nd = staticmethod(_tg.scatter_nd)
    segment_max = staticmethod(_tg.segment_max)
    segment_mean = staticmethod(_tg.segment_mean)
    segment_min = staticmethod(_tg.segment_min)
    segment_prod = staticmethod(_tg.segment_prod)
    segment_sum = staticmethod(_tg.segment_sum)
    show_config = staticmethod(_tg.show_config)
    softmax_cross_entropy_with_logits = staticmethod(_tg.softmax_cross_entropy_with_logits)
    sqrt = staticmethod(_tg.sqrt)
    squared_difference = staticmethod(_tg.squared_difference)
    stop_gradient = staticmethod(_tg.stop_gradient)
    tensor_scatter_nd_add = staticmethod(_tg.tensor_scatter_nd_add)
    tensor_scatter_nd_update = staticmethod(_tg.tensor_scatter_nd_update)
    testing = _tg.testing
    top_k = staticmethod(_tg.top_k)
    unsorted_segment_max = staticmethod(_tg.unsorted_segment_max)
    unsorted_segment_mean = staticmethod(_tg.unsorted_segment_mean)
    unsorted_segment_min = staticmethod(_tg.unsorted_segment_min)
    unsorted_segment_prod = staticmethod(_tg.unsorted_segment_prod)
    unsorted_segment_sqrt_n = staticmethod(_tg.unsorted_segment_sqrt_n)
    unsorted_segment_sum = staticmethod(_tg.unsorted_segment_sum)
    v1 = _tg.v1
    while_loop = staticmethod(_tg.while_loop)
    xdivy = staticmethod(_tg.xdivy)
    xlog1py = staticmethod(_tg.xlog1py)
    xlogy = staticmethod(_tg.xlogy)
