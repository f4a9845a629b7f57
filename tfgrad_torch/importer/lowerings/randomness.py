"""Random numbers, drawn as TensorFlow draws them on the CPU."""

from .table import Op, lowers, templates

_DISTRIBUTIONS = {"Uniform": "uniform", "Normal": "normal", "TruncatedNormal": "truncated_normal"}

templates(
    {
        f"Stateless{prefix}{kind}": f"tg.random.stateless_{name}({{0:s}}, {{1}}, "
        "dtype={result_dtype})"
        for kind, name in _DISTRIBUTIONS.items()
        for prefix in ("", "Random")
    }
)
templates(
    {
        "StatelessRandomUniformInt": "tg.random.stateless_uniform({0:s}, {1}, {2:s}, {3:s}, "
        "{result_dtype})",
        "StatelessRandomGetKeyCounter": "key_and_counter({0})",
        "StatelessRandomGetAlg": "torch.tensor(1, dtype=torch.int32)",
    }
)


def _drawn(op: Op, state: str, bounds: int) -> str:
    kind = next(name for key, name in reversed(_DISTRIBUTIONS.items()) if key in op.node.op)
    limits = "".join(f", {x:s}" for x in op.inputs[bounds:])
    return f"tg.random.from_state({state}, {kind!r}, {op[0]:s}, {op['result_dtype']}{limits})"


def _check_philox(op: Op, place: int) -> None:
    is_chosen = getattr(op[place].value.node, "op", None) == "StatelessRandomGetAlg"
    if not is_chosen and op[place].known() not in (1, 3):
        raise NotImplementedError("only the Philox algorithm is supported")


@lowers(
    *(f"StatelessRandom{kind}V2" for kind in ("Uniform", "UniformInt", "UniformFullInt", "Normal")),
    "StatelessTruncatedNormalV2",
)
def _keyed(op: Op) -> str:
    _check_philox(op, 3)
    return _drawn(op, f"torch.cat([{op[1]}.view(torch.int64), {op[2]}.view(torch.int64)])", 4)


@lowers("RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal")
def _stateful(op: Op) -> str:
    stream = op.writer.state.stream(op.node, op.attribute("seed"), op.attribute("seed2"))
    op.node.has_effect = True
    return _drawn(op, f"reserved({stream}, {op[0]:s})", 1)


@lowers("RngReadAndSkip")
def _generator(op: Op) -> str:
    _check_philox(op, 1)
    return f"reserved({op[0]}, {op[2]}.long(), counter=0)"
