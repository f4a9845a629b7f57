"""Pointwise ops, reductions, segments and linear algebra."""

import math

from ..ir.graph import NOTHING, number
from ..ir.names import snake_case
from .syntax import Code, attribute, call, code
from .table import (
    COMMON,
    COMPLEX,
    FLOATS,
    INTEGERS,
    TENSORS,
    Op,
    lowers,
    restrict,
    templates,
    unsupported,
)

_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Digamma Erf Erfc Erfinv Exp Expm1
Floor IsFinite IsInf IsNan Lgamma Log Log1p Reciprocal Rint Round Rsqrt Sigmoid Sign Sin Sinh Sqrt
Square Tan Tanh"""
_BINARY = {
    **{op: snake_case(op) for op in ("Maximum", "Minimum", "Pow", "SquaredDifference", "Atan2")},
    **{op: op.lower() for op in ("FloorMod", "FloorDiv", "NextAfter", "Xlogy", "Xlog1py", "Xdivy")},
    "DivNoNan": "divide_no_nan",
    "MulNoNan": "multiply_no_nan",
}
# Where PyTorch's own has TensorFlow's gradient, with our name for the unsigned dtypes it lacks.
_OPERATORS = {
    "Add": ("+", "add"),
    "AddV2": ("+", "add"),
    "Sub": ("-", "subtract"),
    "Mul": ("*", "multiply"),
    "RealDiv": ("/", "divide"),
    "Equal": ("==", "equal"),
    "NotEqual": ("!=", "not_equal"),
    "Less": ("<", "less"),
    "LessEqual": ("<=", "less_equal"),
    "Greater": (">", "greater"),
    "GreaterEqual": (">=", "greater_equal"),
    "LogicalAnd": ("&", "logical_and"),
    "LogicalOr": ("|", "logical_or"),
}
_LEAST_HALF = 2**-24
_REDUCTIONS = ("Sum", "Mean", "Prod", "Min", "Max", "All", "Any", "EuclideanNorm")
# These also have forms that are told the count of segments.
_COUNTED = ("SegmentSum", "SegmentProd", "SegmentMin", "SegmentMax")
_SEGMENTS = (*_COUNTED, "SegmentMean")
_SPARSE = {"Sum": "sum", "Mean": "mean", "SqrtN": "sqrt_n"}
_SCANS = {
    "Cumsum": "cumsum",
    "Cumprod": "math.cumprod",
    "CumulativeLogsumexp": "math.cumulative_logsumexp",
}
_DIAGONAL = "k={%d:s}, align={align}"

templates({op: f"tg.math.{snake_case(op)}({{0}})" for op in _UNARY.split()})
templates({op: f"tg.math.{snake_case(op)}({{0}}, {{1}})" for op in _SEGMENTS})
templates({f"{op}V2": f"tg.math.{snake_case(op)}({{0}}, {{1}}, {{2:s}})" for op in _COUNTED})
templates(
    {f"Unsorted{op}": f"tg.unsorted_{snake_case(op)}({{0}}, {{1}}, {{2:s}})" for op in _COUNTED}
)
templates(
    {
        f"SparseSegment{kind}{suffix}": f"tg.sparse.segment_{name}({{0}}, {{1}}, {{2}}, {count}, "
        "{sparse_gradient})"
        for kind, name in _SPARSE.items()
        for suffix, count in (("", "None"), ("WithNumSegments", "{3:s}"))
    }
)
templates(
    {
        "Inv": "tg.math.reciprocal({0})",
        "LogicalNot": "~{0}",
        "ClipByValue": "tg.clip_by_value({0}, {1:s}, {2:s})",
        "Polygamma": "tg.math.polygamma({0}, {1})",
        "BitwiseAnd": "{0} & {1}",
        "BitwiseOr": "{0} | {1}",
        "BitwiseXor": "{0} ^ {1}",
        "Real": "torch.real({0}).to({result_dtype})",
        "Imag": "torch.imag({0}).to({result_dtype})",
        "Complex": "torch.complex({0}, {1}).to({result_dtype})",
        "ComplexAbs": "{0}.abs().to({result_dtype})",
        "Conj": "{0}.conj_physical()",
        "Angle": "tg.math.atan2({0}.imag, {0}.real).to({result_dtype})",
        "Ndtri": "tg.math.ndtri({0})",
        **{op: f"tg.signal.{op.lower()}({{0}})" for op in ("FFT", "IFFT", "FFT2D", "IFFT2D")},
        **{
            op: f"tg.signal.{op.lower()}({{0}}, {{1:s}}).to({{result_dtype}})"
            for op in ("RFFT", "IRFFT", "RFFT2D", "IRFFT2D")
        },
        "ArgMax": "tg.argmax({0}, {1:s}, {result_dtype})",
        "ArgMin": "tg.argmin({0}, {1:s}, {result_dtype})",
        "TopKV2": "tg.math.top_k({0}, {1:s}, {sorted}, {result_dtype})",
        "NthElement": "tg.nth_element({0}, {1:s}, {reverse})",
        "LowerBound": "tg.searchsorted({0}, {1}, 'left', {result_dtype})",
        "UpperBound": "tg.searchsorted({0}, {1}, 'right', {result_dtype})",
        "Bucketize": "tg.raw_ops.Bucketize({0}, {boundaries})",
        "Unique": "tg.unique({0}, {result_dtype})",
        "UniqueWithCounts": "tg.unique_with_counts({0}, {result_dtype})",
        "Bincount": "tg.raw_ops.Bincount({0}, {1:s}, {2})",
        "DenseBincount": "tg.raw_ops.DenseBincount({0}, {1:s}, {2}, {binary_output})",
        "SparseTensorDenseMatMul": "tg.raw_ops.SparseTensorDenseMatMul({0}, {1}, {2:s}, {3}, "
        "{adjoint_a}, {adjoint_b})",
        "Cholesky": "tg.linalg.cholesky({0})",
        "Qr": "tg.linalg.qr({0}, {full_matrices})",
        "MatrixSolve": "tg.linalg.solve({0}, {1}, {adjoint})",
        "MatrixTriangularSolve": "tg.linalg.triangular_solve({0}, {1}, {lower}, {adjoint})",
        "MatrixInverse": "tg.linalg.inv({0}, {adjoint})",
        "MatrixDeterminant": "tg.linalg.det({0})",
        "LogMatrixDeterminant": "tg.linalg.slogdet({0})",
        "MatrixBandPart": "tg.linalg.band_part({0}, {1:s}, {2:s})",
        "MatrixDiagV3": "tg.linalg.diag({0}, num_rows={2:s}, num_cols={3:s}, "
        f"padding_value={{4:s}}, {_DIAGONAL % 1})",
        "MatrixDiagPartV3": f"tg.linalg.diag_part({{0}}, padding_value={{2:s}}, {_DIAGONAL % 1})",
        "MatrixSetDiagV3": f"tg.linalg.set_diag({{0}}, {{1}}, {_DIAGONAL % 2})",
    }
)
templates(
    {
        "Neg": "-{0}",
        "Cross": "torch.linalg.cross({0}, {1})",
        "TruncateDiv": "torch.div({0}, {1}, rounding_mode='trunc')",
        "TruncateMod Mod": "torch.fmod({0}, {1}).detach()",
        "LeftShift": "{0} << {1}.clamp(0, 8 * {0}.element_size() - 1)",
        "RightShift": "{0} >> {1}.clamp(0, 8 * {0}.element_size() - 1)",
    },
    dtypes=FLOATS | COMPLEX | INTEGERS,
)
restrict("ClipByValue", TENSORS - COMPLEX)
restrict("MatrixInverse Qr", COMPLEX | {"float32", "float64"})


def pair(op: Op, first: int = 0) -> tuple[Code, Code]:
    """Two operands, of which one may be a Python number."""
    x, y = op.inputs[first : first + 2]
    if y.rank == 0 and op.is_plain(first + 1):
        return op[first], op.operand(first + 1, "s")
    return op.operand(first, "s" if x.rank == 0 else ""), op[first + 1]


@lowers(*_BINARY)
def _binary(op: Op) -> Code:
    if op.node.op == "Maximum" and 0 < (number(op.inputs[1]) or 0) < _LEAST_HALF:
        return call("ports.at_least", *pair(op))
    return call(f"tg.math.{_BINARY[op.node.op]}", *pair(op))


@lowers(*_OPERATORS)
def _operator(op: Op) -> Code:
    symbol, function = _OPERATORS[op.node.op]
    x, y = pair(op)
    # Python's == is traced so. Shapes that do not broadcast raise here, and are unequal there.
    op.ignore("incompatible_shape_error")
    sizes = zip(*(reversed(each.shape or ()) for each in op.inputs), strict=False)
    if any(len(set(pair) - {None, 1}) > 1 for pair in sizes):
        raise NotImplementedError("the shapes of its operands do not broadcast")
    if symbol == "/" and not op.inputs[0].is_inexact:
        return _divide(op)
    # PyTorch divides a number by a tensor through its reciprocal, which may overflow.
    is_reciprocal = symbol == "/" and op.inputs[0].rank == 0 and op.is_plain(0)
    if is_reciprocal or op.inputs[0].dtype not in COMMON:
        return call(f"tg.math.{function}", x, y)
    return code(f"{{0}} {symbol} {{1}}", x, y)


@lowers("Div", dtypes=COMMON)
def _divide(op: Op) -> Code:
    mode = None if op.inputs[0].is_inexact else "trunc"
    return call("torch.div", op[0], op[1], rounding_mode=mode)


@lowers(*_REDUCTIONS)
def _reduction(op: Op) -> Code:
    options = {"keepdims": True} if op["keep_dims"] else {}
    return call(f"tg.reduce_{snake_case(op.node.op)}", op[0], op.operand(1, "s"), **options)


@lowers(*_SCANS)
def _scan(op: Op) -> Code:
    options = op.options(exclusive=False, reverse=False)
    return call(f"tg.{_SCANS[op.node.op]}", op[0], op.operand(1, "s"), **options)


@lowers("AddN")
def _add_n(op: Op) -> Code:
    return call("ports.summed_lists" if op.inputs[0].is_list else "tg.add_n", op.tensors())


def _is_large_dense(op: Op) -> bool:
    """On some processors `fused.dense` is then much faster than PyTorch's product."""
    x, kernel = op.inputs[:2]
    is_matrix = kernel.rank == 2 and kernel.dtype == "float32" and x.rank != 1
    return is_matrix and math.prod(size or 0 for size in kernel.shape or ()) >= 2**14


def _is_large_batch(op: Op) -> bool:
    """The same holds for `tg.matmul` here."""
    a, b = op.inputs
    if a.dtype != "float32" or a.rank != b.rank or a.rank not in (3, 4):
        return False
    return all(size is None or size >= 32 for x in (a, b) for size in (x.shape or ())[-2:])


@lowers("Dense")
def _dense(op: Op) -> Code:
    has_bias = op.inputs[2] is not NOTHING
    if _is_large_dense(op):
        return call("tg.fused.dense", *op.tensors(0, 3 if has_bias else 2))
    return op("F.linear({0}, {1}.t(), {2})" if has_bias else "{0} @ {1}")


@lowers("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _matmul(op: Op) -> Code:
    if (dtype := op.outputs[0].dtype) not in FLOATS | COMPLEX | {"int32", "int64"}:
        raise unsupported(dtype)
    is_batch = op.node.op != "MatMul"
    flags = [op["adj_x"], op["adj_y"]] if is_batch else [op["transpose_a"], op["transpose_b"]]
    turn = "mH" if is_batch and "complex" in op.inputs[0].dtype else "mT"
    a, b = (attribute(x, turn) if flag else x for x, flag in zip(op.tensors(), flags, strict=True))
    if op.node.op == "BatchMatMulV3" or not op.inputs[0].is_inexact:
        return op("tg.matmul({a}.to({result_dtype}), {b}.to({result_dtype}))", a=a, b=b)
    if _is_large_dense(op):
        return call("tg.fused.dense", a, b)
    return call("tg.matmul", a, b) if _is_large_batch(op) else code("{0} @ {1}", a, b)


@lowers("Einsum")
def _einsum(op: Op) -> Code:
    return call("tg.einsum", op["equation"], *op.tensors())


@lowers("SelfAdjointEigV2")
def _eigh(op: Op) -> Code | list[Code | None]:
    return op("tg.linalg.eigh({0})") if op["compute_v"] else [op("tg.linalg.eigvalsh({0})"), None]


@lowers("Svd")
def _svd(op: Op) -> Code | list[Code | None]:
    results = op("tg.linalg.svd({0}, {full_matrices}, {compute_uv})")
    if "complex" in op.inputs[0].dtype:
        # The raw op gives even the singular values in that dtype.
        cast = "[y.to({0}.dtype) for y in {y}]" if op["compute_uv"] else "{y}.to({0}.dtype)"
        results = op(cast, y=results)
    return results if op["compute_uv"] else [results, None, None]
