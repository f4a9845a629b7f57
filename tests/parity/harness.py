"""Compares one of our ops with TensorFlow's op of the same name, in the installed release.

    @each_op("segment_sum", "segment_max")
    @each_dtype(FLOATS)
    def test_ties(op, dtype, draw):
        op.check(draw.tied(dtype, 4, 2), np.array([0, 0, 2, 2]))

A check compares values, dtypes and gradients, on every backend. What it leaves out is decided in
departures.py alone.
"""

import dataclasses
import functools
import inspect

import numpy as np
import pytest
import tensorflow as tf
import torch
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

import tfgrad_torch as tg
from tests.backends import BACKENDS
from tfgrad_torch.testing import assert_matches_tf

from .arrays import INEXACT
from .departures import DEPARTURES, Call

API = tg.compat(tf.__version__)

# Ours under the names that TensorFlow 2 has for them.
_TF_NAMES = {"div_no_nan": "divide_no_nan", "mul_no_nan": "multiply_no_nan"}
_DTYPE_ERRORS = (TypeError, ValueError, tf.errors.InvalidArgumentError, tf.errors.NotFoundError)


def each_op(*names):
    """Runs a test with each of these as its `op`, and so counts them as covered."""
    return pytest.mark.parametrize("op", names, indirect=True)


def each_dtype(dtypes):
    return pytest.mark.parametrize("dtype", dtypes)


def tensorflow_op(name):
    name = _TF_NAMES.get(name, name)
    if name == "parallel_dynamic_stitch":
        return lambda indices, data: tf.raw_ops.ParallelDynamicStitch(indices=indices, data=data)
    if name == "nth_element":
        return lambda input, n, reverse=False: tf.raw_ops.NthElement(
            input=input, n=n, reverse=reverse
        )
    return next(getattr(home, name) for home in (tf, tf.math, tf.nn) if hasattr(home, name))


class Op:
    def __init__(self, name):
        self.name, self.ours, self.theirs = name, getattr(API, name), tensorflow_op(name)
        self.comparisons = 0

    def check(self, *args, upstream=None, order=1, trials=0, ulps=4, atol=0, **kwargs):
        """Compares one call. Each NumPy array in it, in a list too, becomes a tensor.

        `upstream`, `order` and `trials` are the checker's. Floats may differ by `ulps` times the
        epsilon of their dtype, relatively, and by `atol` times it, for sums that cancel.
        """
        call = self._call(args, kwargs, upstream)
        departures = [d for d in self._departures() if np.any(d.where(call))]
        self._compare(call, departures, order, trials, ulps, atol)

    def check_columns(self, *args, upstream, ulps=4, atol=0, **kwargs):
        """`check` for a `grid`: the last axis of each float array runs over separate cases.

        A departure then takes only the columns that it applies to.
        """
        call = self._call(args, kwargs, upstream)
        departures, count = self._departures(), _floats(call.arguments)[0].shape[-1]
        applies = np.zeros((count, len(departures)), bool)
        for i, departure in enumerate(departures):
            mask = np.atleast_1d(departure.where(call))
            applies[:, i] = mask.reshape(-1, mask.shape[-1]).any(0)
        for pattern in np.unique(applies, axis=0):
            part = _columns(call, (applies == pattern).all(1))
            chosen = [d for d, is_on in zip(departures, pattern, strict=True) if is_on]
            self._compare(part, chosen, 1, 0, ulps, atol)

    def check_if_taken(self, *args, **kwargs):
        """`check` if TensorFlow takes these dtypes. If not, we have to raise `TypeError`."""
        options = {k: kwargs.pop(k) for k in ("order", "trials", "ulps", "atol") if k in kwargs}
        call = self._call(args, kwargs, None)
        departures = [d for d in self._departures() if np.any(d.where(call))]
        try:
            self._mended(departures)(**tree_map_only(np.ndarray, tf.constant, call.arguments))
        except _DTYPE_ERRORS:
            self.comparisons += 1
            if not any(departure.order is None for departure in departures):
                with pytest.raises(TypeError):
                    self.ours(**tree_map_only(np.ndarray, as_torch, call.arguments))
        else:
            self.check(*args, **kwargs, **options)

    def _call(self, args, kwargs, upstream):
        # By keyword on both sides, so the names of the arguments are compared too.
        arguments = dict(inspect.signature(self.ours).bind(*args, **kwargs).arguments)
        return Call(self.name, arguments, upstream)

    def _departures(self):
        return [d for d in DEPARTURES if _TF_NAMES.get(self.name, self.name) in d.ops]

    def _mended(self, departures):
        function = self.theirs
        for departure in departures:
            function = functools.partial(departure.mend, function) if departure.mend else function
        return function

    def _compare(self, call, departures, order, trials, ulps, atol):
        if any(departure.order is None for departure in departures):
            return
        order = min([order, *(departure.order for departure in departures)])
        leaves, layout = tree_flatten(call.arguments)
        places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, np.ndarray)]

        def run(function, tensors):
            filled = dict(enumerate(leaves)) | dict(zip(places, tensors, strict=True))
            return function(**tree_unflatten(list(filled.values()), layout))

        epsilon = _epsilon(call.arguments)
        for backend in BACKENDS:
            try:
                with backend.context():
                    assert_matches_tf(
                        lambda *xs, on=backend.device: run(self.ours, [x.to(on) for x in xs]),
                        lambda *xs: run(self._mended(departures), xs),
                        [leaves[i] for i in places],
                        upstream=call.upstream,
                        order=order,
                        trials=trials,
                        rtol=ulps * epsilon,
                        atol=atol * epsilon,
                    )
            except AssertionError as error:
                shown = tree_map_only(np.ndarray, lambda a: list(a.shape), call.arguments)
                names = [departure.name for departure in departures]
                where = f"{self.name} on {backend.name}, with {shown} and the departures {names}"
                raise AssertionError(f"{where}\n{error}") from None
        self.comparisons += 1


def as_torch(array):
    if array.dtype.name == "bfloat16":
        return torch.tensor(array.astype("float32")).bfloat16()
    return torch.tensor(array)


def _is_float(leaf):
    return isinstance(leaf, np.ndarray) and leaf.dtype.name in INEXACT


def _floats(tree):
    return [leaf for leaf in tree_flatten(tree)[0] if _is_float(leaf)]


def _epsilon(arguments):
    """That of the coarsest float argument. Integers that give floats are held to float32's."""
    dtypes = [getattr(torch, array.dtype.name) for array in _floats(arguments)] or [torch.float32]
    return max(torch.finfo(dtype).eps for dtype in dtypes)


def _columns(call, chosen):
    def cut(tree):
        return tree_map_only(np.ndarray, lambda a: a[..., chosen] if _is_float(a) else a, tree)

    return dataclasses.replace(call, arguments=cut(call.arguments), upstream=cut(call.upstream))
