"""Reading and writing variables."""

from .table import templates

_ROWS = "{1}[..., None], {2}.expand(*{1}.shape, *{0}.shape[1:])"

templates(
    {
        # Only a variable that the graph also writes to is read by an op.
        "ReadVariableOp": "{0}.to({result_dtype}, copy=True)",
        "AssignVariableOp": "assign({0}, {1})",
        "AssignAddVariableOp": "assign({0}, tg.add({0}, {1}))",
        "AssignSubVariableOp": "assign({0}, tg.subtract({0}, {1}))",
        **{
            f"ResourceScatter{form}{kind}": f"assign({{0}}, tg.tensor_scatter_nd_{kind.lower()}"
            f"({{0}}, {places}))"
            for kind in ("Update", "Add", "Sub", "Min", "Max")
            for form, places in (("", _ROWS), ("Nd", "{1}, {2}"))
        },
    }
)
