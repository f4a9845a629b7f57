"""The ops that a tape inside the graph leaves there. Each can be differentiated again."""

from .arrays import sizes, sliced
from .layers import RESIZES, WINDOWS, window
from .table import LOWERINGS, Op, lowers, templates

templates(
    {
        "ReluGrad": "gated({0}, {1}, {1} > 0)",
        "Relu6Grad": "gated({0}, {1}, ({1} > 0) & ({1} < 6))",
        "LeakyReluGrad": "gated({0}, {1}, {1} > 0, {0} * {alpha})",
        "EluGrad": "torch.where({1} < 0, {0} * ({1} + 1), {0})",
        "SeluGrad": "torch.where({1} < 0, {0} * ({1} + 1.7580993408473768), "
        "{0} * 1.0507009873554805)",
        "SoftplusGrad": "{0} * {1}.sigmoid()",
        "SoftsignGrad": "{0} / (1 + {1}.abs()) ** 2",
        "SigmoidGrad": "{1} * ({0} * (1 - {0})).conj()",
        "TanhGrad": "{1} * (1 - {0} * {0}).conj()",
        "SqrtGrad": "0.5 * {1} / {0}.conj()",
        "RsqrtGrad": "-0.5 * {1} * {0}.conj() ** 3",
        "ReciprocalGrad InvGrad": "-{1} * {0}.conj() ** 2",
    }
)


@lowers("BiasAddGrad")
def _bias(op: Op) -> str:
    axis = -1 if op.attribute("data_format") == b"NHWC" else 1
    return f"{op[0]}.movedim({axis}, 0).flatten(1).sum(1)"


@lowers("BroadcastGradientArgs")
def _broadcast_axes(op: Op) -> str:
    op.writer.python_lists.update(op.node.outputs)
    return f"broadcast_axes({sizes(op, 0)}, {sizes(op, 1)})"


@lowers("ConcatOffset")
def _offsets(op: Op) -> str:
    op.writer.python_lists.update(op.node.outputs)
    shapes = ", ".join(sizes(op, i) for i in range(1, len(op.inputs)))
    return f"concat_offsets({op[0]:s}, [{shapes}])"


def _transposed(forward: str, shape: str, g: object) -> str:
    """The gradient of a linear op, which is written as an expression in `primal`."""
    return f"pullback(lambda primal: {forward}, {g}.new_zeros({shape}), {g})"


def _forward_of(op: Op) -> str:
    return max((name for name in WINDOWS if op.node.op.startswith(name)), key=len)


@lowers("Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput")
def _convolution_input(op: Op) -> str:
    forward = _forward_of(op)
    if forward.startswith("Conv"):
        code = window(op, forward, op[2], op[1], f"{op[0]:s}")
        return code.replace("(", "_transpose(", 1)
    return _transposed(window(op, forward, "primal", op[1]), sizes(op, 0), op[2])


@lowers("Conv2DBackpropFilter", "Conv3DBackpropFilterV2", "DepthwiseConv2dNativeBackpropFilter")
def _convolution_filter(op: Op) -> str:
    return _transposed(window(op, _forward_of(op), op[0], "primal"), sizes(op, 1), op[2])


@lowers("AvgPoolGrad", "AvgPool3DGrad")
def _average_pool(op: Op) -> str:
    return _transposed(window(op, _forward_of(op), "primal"), sizes(op, 0), op[1])


@lowers("MaxPoolGrad", "MaxPool3DGrad")
def _max_pool(op: Op) -> str:
    forward = window(op, _forward_of(op), "primal")
    return f"tied(pullback(lambda primal: {forward}, {op[0]}.detach(), {op[2]}), zero({op[0]}))"


@lowers("StridedSliceGrad")
def _strided_slice(op: Op) -> str:
    return _transposed(sliced(op, "primal"), sizes(op, 0), op[4])


@lowers("MirrorPadGrad")
def _mirror_pad(op: Op) -> str:
    shape = [f"{op[0]}.shape[{i}] - {sum(pair)}" for i, pair in enumerate(op[1].known())]
    return _transposed(op.filled("tg.pad(primal, {1:s}, {mode})"), f"[{', '.join(shape)}]", op[0])


@lowers(*(f"{name}Grad" for name in RESIZES))
def _resize(op: Op) -> str:
    template = RESIZES[op.node.op.removesuffix("Grad")].replace("{1:s}", "{1}")
    forward = op.filled(template, "primal", f"list({op[0]}.shape[1:3])")
    if "Nearest" in op.node.op:
        return _transposed(forward, f"[len({op[0]}), *{sizes(op, 1)}, {op[0]}.shape[3]]", op[0])
    code = f"{_transposed(forward, f'{op[1]}.shape', op[0])}.to({op['result_dtype']})"
    # TensorFlow takes this one for a constant.
    return code + ".detach()" * ("Bilinear" in op.node.op)


@lowers("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def _fused_batch_norm(op: Op) -> str:
    return op.filled(
        "*torch.func.vjp(lambda primal, gamma, beta: tg.v1.nn.fused_batch_norm(primal, gamma, "
        "beta, "
        "{3}, {4}, {epsilon}, {data_format}, {is_training})[0], {1}, {2}, {2})[1]({0}), None, None"
    )


@lowers(*(f"SparseSegment{kind}Grad" for kind in ("Sum", "Mean", "SqrtN")))
def _sparse_segment(op: Op) -> str:
    template = str(LOWERINGS[op.node.op.replace("Grad", "WithNumSegments")])
    template = template.replace("{3:s}, {sparse_gradient}", "len({3})")
    forward = op.filled(template, "primal", op[1], op[2], op[0])
    return _transposed(forward, f"[{op[3]:i}, *{op[0]}.shape[1:]]", op[0])
