"""Making, shaping, slicing and indexing."""

from typing import Any

from .. import host
from .maths import pair
from .table import Op, lowers, templates

_POLICY = "bad_indices_policy={bad_indices_policy}"

templates(
    {
        "StopGradient": "{0}.detach()",
        "Shape VariableShape": "tg.shape({0}, {result_dtype})",
        "Cast": "tg.cast({0}, {result_dtype})",
        "OnesLike": "torch.ones_like({0})",
        "Diag": "{0}.flatten().diag().reshape({0}.shape * 2)",
        "Reshape": "tg.reshape({0}, {1:s})",
        "Transpose": "tg.transpose({0}, {1:s})",
        "ConjugateTranspose": "tg.transpose({0}, {1:s}, conjugate=True)",
        "ExpandDims": "tg.expand_dims({0}, {1:s})",
        "BroadcastTo": "tg.broadcast_to({0}, {1:s})",
        "BroadcastArgs": "torch.tensor(torch.broadcast_shapes(as_list({0:s}), as_list({1:s})), "
        "dtype={result_dtype}, device=device)",
        "Unpack": "tg.unstack({0}, {num}, {axis})",
        "Split": "tg.split({1}, {num_split}, {0:s})",
        "SplitV": "tg.split({0}, {1:s}, {2:s})",
        "Slice": "tg.slice({0}, {1:s}, {2:s})",
        "ReverseV2": "tg.reverse({0}, {1:s})",
        "ReverseSequence": "tg.reverse_sequence({0}, {1}, {seq_dim}, {batch_dim})",
        "Roll": "tg.roll({0}, {1:s}, {2:s})",
        "Tile": "tg.tile({0}, {1:s})",
        "Pad": "tg.pad({0}, {1:s})",
        "PadV2": "tg.pad({0}, {1:s}, constant_values={2:s})",
        "MirrorPad": "tg.pad({0}, {1:s}, {mode})",
        "SpaceToBatchND": "tg.space_to_batch_nd({0}, {1:s}, {2:s})",
        "BatchToSpaceND": "tg.batch_to_space({0}, {1:s}, {2:s})",
        "SpaceToDepth": "tg.nn.space_to_depth({0}, {block_size}, {data_format})",
        "DepthToSpace": "tg.nn.depth_to_space({0}, {block_size}, {data_format})",
        "OneHot": "tg.one_hot({0}, {1:s}, {2:s}, {3:s}, {axis}, {result_dtype})",
        "Where": "tg.where({0})",
        "Select": "tg.v1.where({0}, {1}, {2})",
        "InvertPermutation": "{0}.argsort().to({result_dtype})",
        "DynamicPartition": "tg.dynamic_partition({0}, {1}, {num_partitions})",
        "ScatterNd": f"tg.scatter_nd({{0}}, {{1}}, {{2:s}}, {_POLICY})",
        "TensorScatterUpdate": "tg.tensor_scatter_nd_update({0}, {1}, {2})",
        "SparseToDense": "tg.tensor_scatter_nd_update({3}.expand(as_list({1:s})), "
        "{0}.reshape({0}.shape[0], -1), {2}.expand({0}.shape[0]))",
        "CheckNumerics CheckNumericsV2": "checked({0}, {0}.isfinite(), {message})",
        **{
            f"TensorScatter{kind}": f"tg.tensor_scatter_nd_{kind.lower()}({{0}}, {{1}}, {{2}}, "
            f"{_POLICY})"
            for kind in ("Add", "Sub", "Min", "Max")
        },
    }
)


@lowers("Squeeze")
def _squeeze(op: Op) -> str:
    return f"tg.squeeze({op[0]}, {op.attribute('squeeze_dims') or None})"


@lowers("ShapeN")
def _shapes(op: Op) -> list[str]:
    return [f"tg.shape({x}, {op['result_dtype']})" for x in op.inputs]


@lowers("EnsureShape")
def _ensure_shape(op: Op) -> str:
    op.attribute("shape")
    shape = op.node.outputs[0].shape
    return f"{op[0]}" if shape is None else f"expect('a tensor', {op[0]}, {list(shape)})"


@lowers("Assert")
def _assert(op: Op) -> str | None:
    texts: list[Any] = [x.value.constant for x in op.inputs[1:] if x.value.dtype == "string"]
    words = b" ".join(word for text in texts for word in text.flat).decode(errors="replace")
    if op.writer.plain(op[0].value) == "True":
        return None
    return f"checked(None, {op[0]:s}, {words or op.node.name!a})"


@lowers("Bitcast")
def _bitcast(op: Op) -> str:
    """To a narrower dtype it adds an axis, and to a wider one it takes one away."""
    code = f"{op[0]}.detach()[..., None].contiguous()"
    before, after = op[0].value.rank, op.node.outputs[0].rank
    if before is None:
        raise NotImplementedError("the input's rank must be known")
    code = f"{code}[..., 0]" if after < before else code
    return f"{code}.view({op['result_dtype']})" + "[..., 0]" * (after <= before)


@lowers("ZerosLike")
def _zeros_like(op: Op) -> str:
    return f"{'zeroed_list' if op[0].value.dtype == 'variant' else 'torch.zeros_like'}({op[0]})"


def sizes(op: Op, place: int) -> str:
    """An input as a list of Python's integers, for a function that takes no tensor."""
    return op.writer.plain(op[place].value) or f"{op[place]}.tolist()"


@lowers("Fill")
def _fill(op: Op) -> str:
    if op.writer.plain(op[1].value) is None:
        return f"{op[1]}.expand({sizes(op, 0)})"
    return f"torch.full({sizes(op, 0)}, {op[1]:s}, dtype={op['result_dtype']}, device=device)"


@lowers("Empty")
def _empty(op: Op) -> str:
    op.attribute("init")
    return f"torch.zeros({sizes(op, 0)}, dtype={op['result_dtype']}, device=device)"


@lowers("Range")
def _range(op: Op) -> str:
    if all(op.writer.integers(x.value) is not None for x in op.inputs):
        return op.filled("torch.arange({0:s}, {1:s}, {2:s}, dtype={result_dtype}, device=device)")
    return op.filled("tg.range({0}, {1}, {2}).detach().to(device)")


@lowers("Pack")
def _pack(op: Op) -> str:
    return f"torch.stack({op.listed()}, {op['axis']})"


@lowers("ConcatV2")
def _concat(op: Op) -> str:
    return f"tg.concat({op.listed(0, -1)}, {op[-1]:s})"


@lowers("SelectV2")
def _select(op: Op) -> str:
    return "torch.where({}, {}, {})".format(op[0], *pair(op, 1))


@lowers("DynamicStitch", "ParallelDynamicStitch")
def _stitch(op: Op) -> str:
    count = len(op.inputs) // 2
    return f"tg.dynamic_stitch({op.listed(0, count)}, {op.listed(count)})"


def is_lookup(op: str, inputs: Any, attrs: dict[str, Any]) -> bool:
    """Whether it reads rows of a variable, which then gets a sparse gradient."""
    if not inputs or inputs[0].variable is None or attrs.get("batch_dims"):
        return False
    if op in ("GatherNd", "ResourceGatherNd"):
        return (inputs[1].shape or ())[1:] == (1,) and not attrs.get("bad_indices_policy")
    return op == "ResourceGather" or (op == "GatherV2" and inputs[2].constant == 0)


@lowers("GatherV2", "ResourceGather")
def _gather(op: Op) -> str:
    op.attributes_read.add("dtype")
    if is_lookup(op.node.op, op.node.inputs, op.node.attrs):
        return f"tg.nn.embedding_lookup({op[0]}, {op[1]})"
    axis = f"{op[2]:s}" if op.node.op == "GatherV2" else op["batch_dims"]
    return f"tg.gather({op[0]}, {op[1]}, axis={axis}, batch_dims={op['batch_dims']})"


@lowers("GatherNd", "ResourceGatherNd")
def _gather_nd(op: Op) -> str:
    op.attributes_read.add("dtype")
    if is_lookup(op.node.op, op.node.inputs, op.node.attrs):
        return f"tg.nn.embedding_lookup({op[0]}, {op[1]}[:, 0])"
    policy = _POLICY if "bad_indices_policy" in op.node.attrs else ""
    return op.filled(f"tg.gather_nd({{0}}, {{1}}, {policy})")


_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def sliced(op: Op, x: str) -> str:
    """`x` sliced by inputs 1 to 3, in Python's own notation if no step is negative."""
    masks = [op.attribute(name) for name in _MASKS]
    bounds: list[Any] = [op.writer.integers(x.value) for x in op.inputs[1:4]]
    if any(b is None for b in bounds) or not host.is_known(bounds[2]) or (bounds[2] <= 0).any():
        return f"tg.strided_slice({x}, {op[1]:s}, {op[2]:s}, {op[3]:s}, *{masks})"
    index = []
    for i, (start, stop, step) in enumerate(zip(*bounds, strict=True)):
        is_open, is_endless, is_ellipsis, is_new, is_single = (mask >> i & 1 for mask in masks)
        span = f"{'' if is_open else start}:{'' if is_endless else stop}{f':{step}' * (step != 1)}"
        index.append(
            "..." if is_ellipsis else "None" if is_new else f"{start}" if is_single else span
        )
    return f"{x}[{', '.join(index) or '...'}]"


@lowers("StridedSlice")
def _strided_slice(op: Op) -> str:
    return sliced(op, f"{op[0]}")
