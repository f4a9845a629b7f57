"""Rows for signals, fused recurrent layers and the CTC loss."""

from functools import partial

import torch

import tfgrad_torch as tg

from .row import COMMON_INTEGERS, COMPLEX, FLOATS, INEXACT, OpRow, Sample, each, ids, on
from .sparse_tensors import int64, sparse

# TensorFlow's gradient takes each exponential in float32.
ctc = partial(
    OpRow,
    dtypes=FLOATS,
    reference_is_single=True,
    reference_order=1,
    has_rare_dtypes=True,
    ulps=128,
)
PLACES, LABELS, STEPS = ids([[0, 0], [0, 1], [1, 0]]), ids([1, 1, 0]), ids([4, 3])


def on_complex(op, parts, *rest):
    """Most tests of the table give real numbers, so these are the two parts."""
    if torch.is_tensor(parts):
        out = op(torch.complex(parts[0], parts[1]), *rest)
        return torch.view_as_real(out) if out.is_complex() else out
    import tensorflow as tf

    out = op(tf.complex(parts[0], parts[1]), *rest)
    return tf.stack([tf.math.real(out), tf.math.imag(out)], -1) if out.dtype.is_complex else out


def in_parts(op, x, *rest):
    out = op(x, *rest)
    if torch.is_tensor(x):
        return torch.view_as_real(out)
    import tensorflow as tf

    return tf.stack([tf.math.real(out), tf.math.imag(out)], -1)


def transforms(axes, suffix):
    sizes = [3, 2, 4][-axes:]
    from_complex = partial(OpRow, dtypes=FLOATS[2:], around=on_complex, own_dtypes=COMPLEX)
    # TensorFlow has no gradient for the real transforms in 3-D.
    order = 0 if axes == 3 else 2
    return [
        from_complex(f"signal.fft{suffix}", samples=on([(2, "n", *sizes)])),
        from_complex(f"signal.ifft{suffix}", samples=on([(2, "n", *sizes)])),
        from_complex(
            f"signal.irfft{suffix}", samples=on([(2, "n", *sizes)]), reference_order=order
        ),
        OpRow(
            f"signal.rfft{suffix}",
            FLOATS,
            each(on([("n", *sizes)]), on([sizes], [*sizes[:-1], 5])),
            around=in_parts,
            reference_order=order,
            has_rare_dtypes=True,
        ),
    ]


def windowed(x, window):
    """Our product, unlike PyTorch's, takes a plain tensor beside a sharded one."""
    return tg.multiply(x, window) if torch.is_tensor(x) else x * window


def window(name):
    return OpRow(
        f"signal.{name}_window",
        FLOATS,
        each(on([("n", 4)], True), on([(5,)], True), on([(4,)], False), on([(1,)], True)),
        around=lambda op, x, periodic: windowed(x, op(x.shape[-1], periodic, x.dtype)),
    )


def raw_losses(make):
    yield Sample(make(3 + make.scale, 2, 3), PLACES, LABELS, STEPS)
    yield Sample(make(4, 2, 3), PLACES, LABELS, STEPS, True)
    yield Sample(make(4, 2, 3), PLACES, LABELS, ids([4, 0]), False, False, True)


def losses(make):
    yield Sample(ids([[1, 1], [2, 0]]), make(3 + make.scale, 2, 3), ids([2, 1]), STEPS)
    yield Sample(ids([[0, 1], [1, 1]]), make(2, 4, 3), ids([2, 0]), STEPS, False, None, -1)


def decoded(op, *args):
    (labels,), total = op(*args)
    return total, labels.indices, labels.values, labels.dense_shape


def old_op(name, samples):
    options = {"reference_dtype": torch.float32, "reference_order": 0, "has_rare_dtypes": True}
    return OpRow(f"raw_ops.{name}", FLOATS, samples, **options)


def block_lstm(name, *options, order=1):
    def samples(make):
        for option in options:
            states, peepholes = (
                [make(2 + make.scale, 2) for _ in range(2)],
                [make(2) for _ in range(3)],
            )
            x, w, b = make(3, 2 + make.scale, 1), make(3, 8, signed=True), make(8, signed=True)
            yield Sample(x, *states, w, *peepholes, b, *option)

    def around(op, x, *rest):
        """Only the cell and the output have gradients in TensorFlow."""
        results = op(x.shape[0], x, *rest)
        return results[1], results[6]

    return OpRow(
        f"raw_ops.{name}",
        FLOATS,
        samples,
        around=around,
        reference_dtype=torch.float32,
        reference_order=order,
        has_rare_dtypes=True,
    )


OPS = [
    old_op(
        "LSTMBlockCell",
        samples=on([("n", 1), ("n", 2), ("n", 2), (3, 8), (2,), (2,), (2,), (8,)], 0.5, 9.0, True),
    ),
    old_op("GRUBlockCell", samples=on([("n", 1), ("n", 2), (3, 4), (3, 2), (4,), (2,)])),
    old_op("AudioSpectrogram", samples=each(on([(9, "n")], 3, 2), on([(7, 1)], 5, 1, True))),
    old_op(
        "Mfcc",
        samples=each(
            on([("n", 1, 17)], 8000, 3000.0, 300.0, 4, 3, signed=False),
            on([(1, 1, 33)], 8000, signed=False),
        ),
    ),
    block_lstm("BlockLSTM", (1.0, 30.0, True), (0.5, -1.0, False)),
    # TensorFlow's gradient disagrees with finite differences.
    block_lstm("BlockLSTMV2", (0.0, True), order=0),
    *transforms(1, ""),
    *transforms(2, "2d"),
    *transforms(3, "3d"),
    window("hann"),
    window("hamming"),
    OpRow(
        "signal.frame",
        INEXACT + COMMON_INTEGERS,
        each(on([("n", 7)], 3, 2), on([(5, 2)], 2, 3, True, 2, 0)),
        has_rare_dtypes=True,
    ),
    OpRow(
        "signal.stft",
        FLOATS,
        each(on([("n", 8)], 3, 2), on([(7,)], 4, 3, 6, None, True)),
        around=in_parts,
        has_rare_dtypes=True,
    ),
    ctc(
        "raw_ops.CTCLoss",
        samples=raw_losses,
        around=lambda op, x, places, *rest: op(x, int64(places), *rest)[0],
    ),
    ctc(
        "v1.nn.ctc_loss",
        samples=raw_losses,
        around=lambda op, x, places, labels, *rest: op(sparse(places, labels, [2, 2]), x, *rest),
    ),
    ctc(
        "nn.ctc_greedy_decoder",
        samples=lambda make: [
            Sample(make(3 + make.scale, 2, 3), STEPS),
            Sample(make(4, 2, 2), ids([0, 4]), False, 0),
        ],
        around=decoded,
        is_connected=False,
        has_static_shape=False,
        is_batchable=False,
    ),
    ctc("nn.ctc_loss", samples=losses, reference_dtype=torch.float32),
]
