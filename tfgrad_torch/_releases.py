"""Where TensorFlow's releases disagree about a gradient. A new release is one more column."""

from typing import NamedTuple


class Rules(NamedTuple):
    """One column of the table below."""

    # xlogy, xlog1py: dx is 0 at x = 0, not log(y)·g.
    xlogy_guards_dx: bool
    # reduce_euclidean_norm, norm: the gradient is 0 where the norm is 0, not NaN.
    norm_guards_zero: bool
    # dynamic_stitch: an overwritten row gets g, not 0.
    stitch_feeds_overwritten: bool
    # cumprod: the gradient at a zero is exact, not 0.
    cumprod_exact_at_zero: bool
    # clip_by_norm: an infinite bound clips nothing, instead of giving NaN.
    clip_by_infinity_is_identity: bool
    # tensor_scatter_nd_update: an update that a later one overwrites gets g, not 0.
    scatter_feeds_overwritten: bool


# fmt: off
#                     xlogy  norm   stitch cumprod clip   scatter
DEFAULT =       Rules(True,  False, False, True,   False, False)
RELEASES = {
    (2, 21):    Rules(True,  False, True,  False,  False, True),  # and every earlier release
    (2, 22):    Rules(False, True,  False, True,   True,  True),
}
# fmt: on
