"""Pointwise ops, reductions, segments and linear algebra."""

import math
import re

from .table import Op, lowers, templates


def _ours(op: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", op).lower()


_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Digamma Erf Erfc Erfinv Exp Expm1
Floor IsFinite IsInf IsNan Lgamma Log Log1p Reciprocal Rint Round Rsqrt Sigmoid Sign Sin Sinh Sqrt
Square Tan Tanh"""
_BINARY = {
    **{op: _ours(op) for op in ("Maximum", "Minimum", "Pow", "SquaredDifference", "Atan2")},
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
_REDUCTIONS = ("Sum", "Mean", "Prod", "Min", "Max", "All", "Any", "EuclideanNorm")
_SEGMENTS = [f"Segment{kind}" for kind in ("Sum", "Mean", "Prod", "Min", "Max")]
_SPARSE = {"Sum": "sum", "Mean": "mean", "SqrtN": "sqrt_n"}
_SCAN = "({0}, {1:s}, {exclusive}, {reverse})"
_DIAGONAL = "k={%d:s}, align={align}"

templates({op: f"tg.math.{_ours(op)}({{0}})" for op in _UNARY.split()})
templates({op: f"tg.reduce_{_ours(op)}({{0}}, {{1:s}}, {{keep_dims}})" for op in _REDUCTIONS})
templates({op: f"tg.math.{_ours(op)}({{0}}, {{1}})" for op in _SEGMENTS})
templates({f"{op}V2": f"tg.math.{_ours(op)}({{0}}, {{1}}, {{2:s}})" for op in _SEGMENTS})
templates({f"Unsorted{op}": f"tg.unsorted_{_ours(op)}({{0}}, {{1}}, {{2:s}})" for op in _SEGMENTS})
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
        "Neg": "-{0}",
        "Inv": "tg.math.reciprocal({0})",
        "LogicalNot": "~{0}",
        "ClipByValue": "tg.clip_by_value({0}, {1:s}, {2:s})",
        "Polygamma": "polygamma({0}, {1})",
        "TruncateDiv": "torch.div({0}, {1}, rounding_mode='trunc')",
        "TruncateMod Mod": "torch.fmod({0}, {1}).detach()",
        "BitwiseAnd": "{0} & {1}",
        "BitwiseOr": "{0} | {1}",
        "BitwiseXor": "{0} ^ {1}",
        "LeftShift": "{0} << {1}.clamp(0, 8 * {0}.element_size() - 1)",
        "RightShift": "{0} >> {1}.clamp(0, 8 * {0}.element_size() - 1)",
        "Real": "torch.real({0}).to({result_dtype})",
        "Imag": "torch.imag({0}).to({result_dtype})",
        "Complex": "torch.complex({0}, {1}).to({result_dtype})",
        "ComplexAbs": "{0}.abs().to({result_dtype})",
        "Conj": "{0}.conj_physical()",
        "Angle": "tg.math.atan2({0}.imag, {0}.real).to({result_dtype})",
        "Ndtri": "torch.special.ndtri({0})",
        "Cross": "torch.linalg.cross({0}, {1})",
        "FFT": "torch.fft.fft({0})",
        "IFFT": "torch.fft.ifft({0})",
        "FFT2D": "torch.fft.fft2({0})",
        "IFFT2D": "torch.fft.ifft2({0})",
        "RFFT RFFT2D": "torch.fft.rfftn({0}, as_list({1:s})).to({result_dtype})",
        "IRFFT IRFFT2D": "torch.fft.irfftn({0}, as_list({1:s})).to({result_dtype})",
        "Cumsum": "tg.cumsum" + _SCAN,
        "Cumprod": "tg.math.cumprod" + _SCAN,
        "CumulativeLogsumexp": "tg.math.cumulative_logsumexp" + _SCAN,
        "ArgMax": "tg.argmax({0}, {1:s}, {result_dtype})",
        "ArgMin": "tg.argmin({0}, {1:s}, {result_dtype})",
        "TopKV2": "tg.math.top_k({0}, {1:s}, {sorted}, {result_dtype})",
        "NthElement": "tg.nth_element({0}, {1:s}, {reverse})",
        "LowerBound": "tg.searchsorted({0}, {1}, 'left', {result_dtype})",
        "UpperBound": "tg.searchsorted({0}, {1}, 'right', {result_dtype})",
        "Bucketize": "torch.bucketize({0}.double(), {0}.new_tensor({boundaries}, "
        "dtype=torch.float64), right=True).int()",
        "Unique": "tg.unique({0}, {result_dtype})",
        "UniqueWithCounts": "tg.unique_with_counts({0}, {result_dtype})",
        "Bincount": "bin_counts({0}.reshape(-1), {1:s}, {2}.reshape(-1), False)",
        "DenseBincount": "bin_counts({0}, {1:s}, {2}, {binary_output})",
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


def pair(op: Op, first: int = 0) -> tuple[str, str]:
    """Two operands, of which one may be a Python number."""
    x, y = op.inputs[first : first + 2]
    if y.value.rank == 0 and op.writer.plain(y.value):
        return f"{x}", f"{y:s}"
    return f"{x:s}" if x.value.rank == 0 else f"{x}", f"{y}"


@lowers(*_BINARY)
def _binary(op: Op) -> str:
    return "tg.math.{}({}, {})".format(_BINARY[op.node.op], *pair(op))


@lowers(*_OPERATORS)
def _operator(op: Op) -> str:
    (symbol, name), (x, y) = _OPERATORS[op.node.op], pair(op)
    if op.node.op.endswith("Equal") and not op.node.attrs.get("incompatible_shape_error", True):
        # Python's == is traced so. Shapes that do not broadcast raise here, and are False there.
        op.attribute("incompatible_shape_error")
    is_lacking = op[0].value.dtype in ("uint16", "uint32", "uint64")
    return f"tg.math.{name}({x}, {y})" if is_lacking else f"{x} {symbol} {y}"


@lowers("Div")
def _div(op: Op) -> str:
    mode = None if op[0].value.is_inexact else "trunc"
    return f"torch.div({op[0]}, {op[1]}, rounding_mode={mode!r})"


@lowers("AddN")
def _add_n(op: Op) -> str:
    return f"{'summed_lists' if op[0].value.dtype == 'variant' else 'tg.add_n'}({op.listed()})"


@lowers("SparseTensorDenseMatMul")
def _sparse_matmul(op: Op) -> str:
    if "complex" in op[1].value.dtype:
        raise NotImplementedError("complex operands are not supported")
    b = f"{op[3]}{'.mT' * op.attribute('adjoint_b')}"
    return f"sparse_matmul({op[0]}, {op[1]}, {op[2]:s}, {b}, {op['adjoint_a']})"


def _is_large_dense(op: Op) -> bool:
    x, kernel = op[0].value, op[1].value
    is_matrix = kernel.rank == 2 and kernel.dtype == "float32" and x.rank != 1
    return is_matrix and math.prod(size or 0 for size in kernel.shape or ()) >= 2**15


@lowers("Dense")
def _dense(op: Op) -> str:
    if _is_large_dense(op):
        return f"large_dense({op.listed()[1:-1]})"
    return op.filled("F.linear({0}, {1}.t(), {2})" if len(op.inputs) == 3 else "{0} @ {1}")


@lowers("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _matmul(op: Op) -> str:
    is_batch = op.node.op != "MatMul"
    flags = map(op.attribute, ("adj_x", "adj_y") if is_batch else ("transpose_a", "transpose_b"))
    turn = ".mH" if is_batch and "complex" in op[0].value.dtype else ".mT"
    a, b = (f"{x}{turn * flag}" for x, flag in zip(op.inputs, flags, strict=True))
    if op.node.op == "BatchMatMulV3" or not op[0].value.is_inexact:
        return f"tg.matmul({a}.to({op['result_dtype']}), {b}.to({op['result_dtype']}))"
    return f"large_dense({a}, {b})" if _is_large_dense(op) else f"{a} @ {b}"


@lowers("Einsum")
def _einsum(op: Op) -> str:
    return f"tg.einsum({op['equation']}, {op.listed()[1:-1]})"


@lowers("SelfAdjointEigV2")
def _eigh(op: Op) -> str:
    is_full = op.attribute("compute_v")
    return f"tg.linalg.eigh({op[0]})" if is_full else f"tg.linalg.eigvalsh({op[0]}), None"


@lowers("Svd")
def _svd(op: Op) -> str:
    code = op.filled("tg.linalg.svd({0}, {full_matrices}, {compute_uv})")
    return code if op.attribute("compute_uv") else f"{code}, None, None"
