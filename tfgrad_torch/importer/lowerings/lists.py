"""TensorArrays are Python lists, with None for what was never written. So are optional values."""

from .arrays import sizes
from .table import Op, lowers, templates

templates(
    {
        "EmptyTensorList OptionalNone": "[]",
        "TensorListReserve": "[None] * {1:i}",
        "TensorListFromTensor": "list({0}.unbind())",
        "TensorListResize": "({0} + [None] * {1:i})[: {1:i}]",
        "TensorListScatterV2": "scattered([None] * max({3:i}, 0), {1:s}, {0})",
        "TensorListScatterIntoExistingList": "scattered({0}, {2:s}, {1})",
    }
)


def _blank(op: Op, place: int) -> str:
    """What an element that was never written looks like."""
    return f"{sizes(op, place)}, torch.{op.node.outputs[-1].dtype}, device"


def _read(op: Op, code: str) -> str:
    anchor = op.writer.anchors.get(op[0].value)
    return f"tied({code}, {anchor})" if anchor and op.node.outputs[-1].is_inexact else code


def _written(op: Op, statement: str) -> None:
    writer, result = op.writer, op.node.outputs[0]
    items = writer.own_list(op[0].value)
    if items.isidentifier():
        writer.codes[result] = items
    else:
        writer.say(f"{writer.fresh(result)} = {items}")
    writer.say(statement.replace("ITEMS", writer.codes[result], 1), op.node)


@lowers("TensorListSetItem")
def _set_item(op: Op) -> None:
    grows = op.node.attrs.get("resize_if_index_out_of_bounds", False)
    op.attributes_read.add("resize_if_index_out_of_bounds")
    _written(op, f"put(ITEMS, {op[1]:s}, {op[2]}{', grows=True' * grows})")


@lowers("TensorListPushBack")
def _push(op: Op) -> None:
    _written(op, f"ITEMS.append({op[1]})")


@lowers("TensorListPopBack")
def _pop(op: Op) -> None:
    last = op.node.outputs[1]
    is_list = last.dtype == "variant"
    code = f"{op[0]}[-1] or []" if is_list else f"item({op[0]}[-1:], 0, {_blank(op, 1)})"
    op.writer.say(f"{op.writer.fresh(last)} = {code}")
    _written(op, "ITEMS.pop()")


@lowers("TensorListGetItem")
def _get_item(op: Op) -> str:
    return _read(op, f"item({op[0]}, {op[1]:s}, {_blank(op, 2)})")


@lowers("TensorListStack")
def _stack(op: Op) -> str:
    op.attribute("num_elements")
    return _read(op, f"stacked({op[0]}, {_blank(op, 1)})")


@lowers("TensorListGather")
def _gather(op: Op) -> str:
    return _read(op, f"stacked([{op[0]}[i] for i in {sizes(op, 1)}], {_blank(op, 2)})")


@lowers("TensorListConcatV2")
def _concat(op: Op) -> list[str]:
    lengths = f"torch.tensor([len(i) for i in {op[0]}], dtype=torch.int64, device=device)"
    return [f"torch.cat({op[0]})", lengths]


@lowers("TensorListLength")
def _length(op: Op) -> None:
    # Read now, since the list may be written to in place.
    name = op.writer.names.fresh("length")
    op.writer.say(f"{name} = len({op[0]})")
    op.writer.count_on_host(op.node.outputs[0], name)


@lowers("TensorListElementShape")
def _element_shape(op: Op) -> str:
    op.attribute("shape_type")
    op.writer.python_lists.add(op.node.outputs[0])
    return f"element_shape({op[0]})"


@lowers("OptionalFromValue")
def _optional(op: Op) -> str:
    return op.listed()


@lowers("OptionalGetValue")
def _optional_value(op: Op) -> list[str]:
    op.attributes_read |= {"output_types", "output_shapes"}
    return [f"{op[0]}[{i}]" for i in range(len(op.node.outputs))]
