"""Activations, convolutions, pools, normalisation, losses and images."""

from ..text import literal
from .table import Op, lowers, templates

_RESIZE = "({0}, {1:s}, {align_corners}, half_pixel_centers={half_pixel_centers})"
RESIZES = {
    "ResizeBilinear": "tg.v1.image.resize_bilinear" + _RESIZE,
    "ResizeBicubic": "tg.v1.image.resize_bicubic" + _RESIZE,
    "ResizeNearestNeighbor": "tg.v1.image.resize_nearest_neighbor" + _RESIZE,
}
_ACTIVATIONS = ("Relu", "Relu6", "Elu", "Selu", "Softplus", "Softsign", "Softmax", "Swish", "Gelu")
WINDOWS = {
    "Conv2D": "conv2d",
    "Conv3D": "conv3d",
    "DepthwiseConv2dNative": "depthwise_conv2d",
    "MaxPool": "max_pool2d",
    "MaxPool3D": "max_pool3d",
    "AvgPool": "avg_pool2d",
    "AvgPool3D": "avg_pool3d",
}

templates({op: f"tg.nn.{op.lower()}({{0}})" for op in _ACTIVATIONS} | RESIZES)
templates(
    {
        "LeakyRelu": "tg.nn.leaky_relu({0}, {alpha})",
        "HardSwish": "F.hardswish({0})",
        "LogSoftmax": "tg.nn.log_softmax({0})",
        "RGBToHSV": "rgb_to_hsv({0})",
        "HSVToRGB": "hsv_to_rgb({0})",
        "ImageProjectiveTransformV3": "transformed({0}, {1}, {2:s}, {3:s}, {interpolation}, "
        "{fill_mode})",
        "LRN": "response_norm({0}, {depth_radius}, {bias}, {alpha}, {beta})",
        "ExtractImagePatches": "patches({0}, {ksizes}, {strides}, {rates}, {padding}).flatten(3)",
        "CropAndResize": "crop_and_resize({0}, {1}, {2}, {3:s}, {method}, {extrapolation_value})",
        "MaxPoolWithArgmax": "max_pool_with_argmax({0}, {ksize}, {strides}, {padding}, "
        "{include_batch_in_index})",
        "InTopKV2": "in_top_k({0}, {1}, {2:s})",
        "L2Loss": "tg.nn.l2_loss({0})",
        "BiasedConv2D": "conv2d({0}, {1}, {2}, {strides}, {margins})",
        "BiasedDepthwise": "conv2d({0}, {1}.flatten(2)[:, :, None], {2}, {strides}, {margins})",
        "Dropout": "tg.nn.experimental.stateless_dropout({0}, {rate}, {1})",
    }
)


def window(op: Op, forward: str, *operands: object) -> str:
    """A convolution or pool with this op's attributes. A backward op has those of its forward."""
    padding = op["padding"]
    if op.attribute("padding") == b"EXPLICIT":
        flat = op.attribute("explicit_paddings")
        padding = literal([flat[i : i + 2] for i in range(0, len(flat), 2)])
    arguments = [*map(format, operands), *([op["ksize"]] if "Pool" in forward else [])]
    arguments += [op["strides"], padding]
    for name in ("data_format", "dilations"):
        arguments += [f"{name}={op[name]}"] if name in op.node.unusual else []
    return f"tg.nn.{WINDOWS[forward]}({', '.join(arguments)})"


@lowers(*WINDOWS)
def _window(op: Op) -> str:
    return window(op, op.node.op, *op.inputs)


@lowers("BiasAdd")
def _bias_add(op: Op) -> str:
    is_last = op.attribute("data_format") == b"NHWC"
    return op.filled("{0} + {1}" if is_last else "tg.nn.bias_add({0}, {1}, {data_format})")


@lowers(*(f"FakeQuantWithMinMax{kind}" for kind in ("Args", "Vars", "VarsPerChannel")))
def _fake_quant(op: Op) -> str:
    bounds = "{1}, {2}" if op.inputs[1:] else "{min}, {max}"
    arguments = op.filled(f"{{0}}, {bounds}, {{num_bits}}, {{narrow_range}}")
    return f"fake_quantized({arguments}, {op.node.op.endswith('Vars')})"


@lowers("BatchNorm", "FixedBatchNorm", "LayerNorm")
def _normalization(op: Op) -> str:
    given = dict(zip(op.attribute("names"), op.inputs[2:], strict=True))
    arguments = [f"{op[0]}", *(format(given.get(name, "None")) for name in ("scale", "offset"))]
    arguments += [f"{op[1]:s}", *([] if op.node.op == "LayerNorm" else [op["axis"]])]
    arguments += [
        f"{given[name]:s}" for name in ("mean", "variance", "kept", "added") if name in given
    ]
    helper = {"BatchNorm": "batch_norm", "FixedBatchNorm": "fixed_batch_norm"}
    return f"{helper.get(op.node.op, 'layer_norm')}({', '.join(arguments)})"


@lowers("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def _fused_batch_norm(op: Op) -> str:
    """Only the backward op reads the last outputs, and then only the fixed statistics."""
    code = op.filled(
        "*tg.v1.nn.fused_batch_norm({0}, {1}, {2}, {3}, {4}, {epsilon}, {data_format}, "
        "{is_training}, None, {exponential_avg_factor}), {3}, {4}"
    )
    return code + ", None" * (op.node.op == "FusedBatchNormV3")


@lowers("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(op: Op) -> list[str]:
    loss = "tg.nn.softmax_cross_entropy_with_logits({1}, {0})"
    return [op.filled(loss), op.filled("{0}.softmax(-1) - {1}.detach()")]


@lowers("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(op: Op) -> list[str]:
    loss = "tg.nn.sparse_softmax_cross_entropy_with_logits({1}, {0})"
    return [op.filled(loss), op.filled("{0}.softmax(-1) - F.one_hot({1}.long(), {0}.shape[-1])")]
