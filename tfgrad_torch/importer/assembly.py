"""Puts model.py together."""

import collections
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .fusion import simplify
from .graph import Block, Value, constant, every_node, needed
from .helpers import HELPERS
from .lowerings.arrays import is_lookup
from .normalization import join_moving_averages
from .reading import Reader
from .state import State
from .text import laid_out, literal, local_names, names_in
from .tracing import Traced
from .writer import Writer

_RESERVED = [
    *HELPERS,
    "torch",
    "F",
    "tg",
    "math",
    "Tensor",
    "self",
    "nn",
    "device",
    "return_losses",
    "Model",
    "load",
    "Path",
]
_RESERVED += ["namedtuple", "tfgrad_torch", "primal", "gamma", "beta", "i"]
_MOST_LISTED = 5

_FILE = '''"""A model ported from TensorFlow. `load()` gives it with its weights.{note}"""

{imports}from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import tfgrad_torch

tg = tfgrad_torch.compat({release!r})
{types}

class Model(tfgrad_torch.Port):
    def __init__(self):
{declarations}

{methods}


def load(folder=None):
    model = Model()
    file = Path(folder or Path(__file__).parent, "weights.pt")
    model.load_state_dict(torch.load(file, weights_only=True))
    return model
'''


class Program(NamedTuple):
    source: str
    state: State
    # By mode.
    blocks: dict[bool | None, Block]


def assemble(traced: Traced, release: str) -> Program:
    reader = Reader(traced.variables)
    blocks = {mode: reader.read(function) for mode, function in traced.functions.items()}
    for block in blocks.values():
        simplify(block)
        join_moving_averages(block)
    state = State([x for x in traced.variables if x.dtype != "string"], _tables(blocks))
    types: dict[type, str] = {}
    methods = {mode: _Method(traced, mode, block, state, types) for mode, block in blocks.items()}
    _refuse_problems([method.writer for method in methods.values()])
    text = "\n".join(_methods(methods))
    used = _helpers_of(text)
    imports = ["import math\n"] * any("math.prod" in code for code in used)
    imports += ["from collections import namedtuple\n"] * bool(types)
    source = _FILE.format(
        note=f"\n\n{traced.note}\n" * bool(traced.note),
        imports="".join([*imports, "from collections.abc import Callable, Sequence\n"]),
        release=release,
        types="".join(
            f"{name} = namedtuple({name!r}, {literal(kind._fields)})\n"  # type: ignore[attr-defined]
            for kind, name in types.items()
        ),
        declarations="\n".join(
            f"        {x}" for x in ["super().__init__()", *state.declarations()]
        ),
        methods=text,
    )
    return Program("\n\n".join([source, *used]), state, blocks)


def _tables(blocks: Mapping[Any, Block]) -> set[Value]:
    """The trainable matrices that only lookups read. A loop makes a gradient dense."""
    looked_up, others = set(), {y for block in blocks.values() for y in block.results}
    for node in every_node(node for block in blocks.values() for node in block.nodes):
        count = int(is_lookup(node.op, node.inputs, node.attrs))
        looked_up.update(node.inputs[:count])
        others.update(node.inputs[count:], *(block.results for block in node.blocks))
    return {x for x in looked_up - others if x.is_trainable and x.rank == 2}


def _refuse_problems(writers: list[Writer]) -> None:
    problems: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for writer in writers:
        for reason, names in writer.problems.items():
            problems[reason] |= dict.fromkeys(names)
    lines = [
        f"- {reason}. At {', '.join(map(ascii, list(names)[:_MOST_LISTED]))}"
        + f" and {len(names) - _MOST_LISTED} more" * (len(names) > _MOST_LISTED)
        for reason, names in problems.items()
    ]
    if lines:
        raise NotImplementedError("\n".join(["from_tensorflow: these cannot be ported.", *lines]))


def _helpers_of(text: str) -> list[str]:
    found: dict[str, str] = {}
    waiting = names_in(text)
    while waiting:
        if (name := waiting.pop()) in HELPERS and name not in found:
            found[name] = inspect.getsource(HELPERS[name])
            waiting += names_in(found[name].replace('"""', "").replace("'", ""))
    return [found[name] for name in HELPERS if name in found]


def _methods(methods: Mapping[Any, "_Method"]) -> Iterator[str]:
    first, *others = methods.values()
    arguments = ", ".join([*first.arguments, "return_losses"])
    yield f"    def forward({', '.join(['self', *first.arguments])}, *, return_losses=False):"
    if all(other.lines == first.lines for other in others):
        yield from first.lines
        return
    yield "        run = self.run_training if self.training else self.run_inference"
    yield f"        return run({arguments})"
    for is_training, method in methods.items():
        yield f"\n    def run_{'training' if is_training else 'inference'}(self, {arguments}):"
        yield from method.lines


class _Method:
    """The body of `forward` in one mode."""

    def __init__(
        self, traced: Traced, mode: bool | None, block: Block, state: State, types: dict[type, str]
    ) -> None:
        w = self.writer = Writer(block, state, local_names(_RESERVED))
        self._types, self._parameters = types, iter(block.parameters)
        self.arguments = [w.names.fresh(name) for name in traced.argument_names]
        for name, specs in zip(self.arguments, traced.inputs, strict=True):
            self._take(name, specs)
        start, results = len(w.statements), iter(block.results)
        outputs, losses = traced.functions[mode].structured_outputs
        # The losses come last, so that they cost nothing unless they are asked for.
        reads = [y for node in block.nodes if node.op == "ReadVariableOp" for y in node.outputs]
        main = needed(block.nodes, [*block.results[: len(block.results) - len(losses)], *reads])
        w.write(main)
        result = self._nest(outputs, results)
        if not result.isidentifier():
            code, result = result, w.names.fresh("result")
            w.say(f"{result} = {code}")
        if losses:
            with w.indented("if not return_losses:"):
                w.say(f"return {result}")
            written = set(main)
            w.write([node for node in block.nodes if node not in written])
            w.say(f"return {result}, {self._nest(losses, results)}")
        else:
            w.say(f"return ({result}, []) if return_losses else {result}")
        if w.needs_device():
            beside = [*block.parameters, *traced.variables, constant(0, "origin")][0]
            w.say(f"device = {w.tensor(beside)}.device")
            w.statements.insert(start, w.statements.pop())
        self.lines = [] if w.problems else laid_out(w.statements, 2)

    def _take(self, code: str, specs: Any) -> None:
        """Checks and names each input, in the order in which TensorFlow flattens a nest."""
        w = self.writer
        if isinstance(specs, (Mapping, list, tuple)):
            for key in sorted(specs) if isinstance(specs, Mapping) else range(len(specs)):
                self._take(f"{code}[{literal(key)}]", specs[key])
        elif specs is not None:
            x = next(self._parameters)
            name = w.codes[x] = code if code.isidentifier() else w.names.fresh(code)
            w.result(x)  # Refuses a dtype that PyTorch lacks, even if nothing reads it.
            shape = f"[None] * {code}.ndim" if x.shape is None else list(x.shape)
            w.say(f"{name} = expect({code!r}, {code}, {shape}, torch.{x.dtype})")

    def _nest(self, nest: Any, results: Iterator[Value]) -> str:
        if isinstance(nest, Mapping):
            codes = {key: self._nest(nest[key], results) for key in sorted(nest)}
            return f"{{{', '.join(f'{literal(key)}: {codes[key]}' for key in nest)}}}"
        if not isinstance(nest, (list, tuple)):
            return "None" if nest is None else self.writer.result(next(results))
        items = "".join(f"{self._nest(item, results)}, " for item in nest)
        if hasattr(nest, "_fields"):
            return f"{self._types.setdefault(type(nest), f'Result{len(self._types)}')}({items})"
        return f"[{items}]" if isinstance(nest, list) else f"({items})"
