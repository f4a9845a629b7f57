"""Names, literals and layout of the generated source. The graph's text gets in only by these."""

import ast
import builtins
import collections
import keyword
import math
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

WIDTH = 100
# A local's name, and not an attribute's or a keyword argument's.
_NAME = re.compile(r"'(?:\\.|[^'\\])*'|\"(?:\\.|[^\"\\])*\"|(?<![\w.])([A-Za-z_]\w*)\b(?!=[^=])")
# Scopes that TensorFlow's own functions open, and which say less than the layer's.
_PLUMBING = re.compile(
    r"(moments|batchnorm|Tensordot|einsum|Gelu|while|cond|gradient_tape|gradients|zeros|"
    r"stateless_\w+|\w*PartitionedCall|TensorArray\w+|convolution|strided_slice)(_\d+)?"
)


class Names:
    """Hands out identifiers, each once."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = {*keyword.kwlist, *reserved}
        # Each name that was handed out, and its serial number.
        self.given: dict[str, int] = {}
        self._counts: collections.Counter[str] = collections.Counter()

    def fresh(self, text: str) -> str:
        stem = re.sub(r"[^a-z0-9]+", "_", re.sub("(?<=[a-z])(?=[A-Z])", "_", text).lower())
        stem = stem.strip("_")[:60] or "value"
        name = stem = f"n{stem}" if stem[0].isdigit() else stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem] + 1}"
        self._taken.add(name)
        self.given[name] = len(self.given)
        return name


def local_names(reserved: Iterable[str]) -> Names:
    return Names([*dir(builtins), *reserved])


def layer_of(name: str) -> str:
    """The innermost scope that the model's author would know, or else the op's own name."""
    *scopes, own = name.split("/")
    return next((s for s in reversed(scopes) if not _PLUMBING.fullmatch(s)), own)


def literal(value: Any) -> str:
    if isinstance(value, (np.ndarray, np.generic)) and value.ndim == 0:
        # The shortest text that rounds to the same float32. PyTorch refuses that of the largest.
        is_short = value.dtype == np.float32 and np.abs(value) < np.finfo(np.float32).max
        value = float(str(value)) if is_short else value.item()
    if isinstance(value, (list, tuple, np.ndarray)):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value).replace("inf", "torch.inf").replace("nan", "torch.nan")
    if hasattr(value, "as_numpy_dtype"):
        return f"torch.{value.name}"
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if not (value is None or isinstance(value, (int, float, str))):
        raise NotImplementedError(f"a value of type {type(value).__name__}")
    return ascii(value)


def names_in(code: str) -> list[str]:
    return [name for name in _NAME.findall(code) if name]


class Statement(NamedTuple):
    """A line, or a header and its body. An `expression` is pure, and is assigned to `text`."""

    text: str
    expression: str | None = None
    layer: str = ""
    body: "list[Statement] | None" = None


def _code(statements: Iterable[Statement]) -> Iterator[str]:
    for statement in statements:
        yield statement.text if statement.expression is None else statement.expression
        yield from _code(statement.body or ())


def names_read(statements: Iterable[Statement]) -> list[str]:
    return [name for code in _code(statements) for name in names_in(code)]


def _tidy(code: str) -> str:
    """Without the parentheses that substituting left."""
    text = ast.unparse(ast.parse(code))
    return re.sub(r"^\(([\w, ]+)\) = ", r"\1 = ", text)


def _nested(statements: list[Statement], counts: collections.Counter[str]) -> list[Statement]:
    """Moves a value into the next line, if only that reads it and it is of the same layer."""
    done: list[Statement] = []
    for now in statements:
        if now.body is not None:
            done.append(now._replace(body=_nested(now.body, counts)))
            continue
        field = "text" if now.expression is None else "expression"
        code = _tidy(getattr(now, field))
        while done and done[-1].expression and done[-1].layer == now.layer and "lambda" not in code:
            name, inner = done[-1].text, f"({done[-1].expression})"
            if counts[name] != 1 or name not in names_in(code):
                break
            merged = _tidy(_NAME.sub(lambda m: inner if m[1] == name else m[0], code))  # noqa: B023
            if len(merged) + len(now.text) * (field != "text") > WIDTH - 12:
                break
            code = merged
            done.pop()
        done.append(now._replace(**{field: code}))  # type: ignore[arg-type]
    return done


def _with_deletions(statements: list[Statement]) -> list[Statement]:
    """Frees what no later line reads, some at a time. Else inference would keep every layer's."""
    enclosed = set(names_read(s for s in statements if s.body is not None))
    own = {s.text for s in statements if s.expression is not None} - enclosed
    last = {name: i for i, s in enumerate(statements) for name in names_read([s]) if name in own}
    ending = collections.defaultdict(list)
    for name, i in last.items():
        ending[i].append(name)
    done, dead = [], []
    for i, statement in enumerate(statements):
        done.append(statement)
        dead += ending[i]
        if len(", ".join(dead)) > WIDTH - 40 and i < len(statements) - 2:
            rows = textwrap.wrap(", ".join(dead), WIDTH - 12, break_long_words=False)
            done += [Statement(f"del {row.rstrip(',')}") for row in rows]
            dead = []
    return done


def laid_out(statements: list[Statement], depth: int) -> list[str]:
    counts = collections.Counter(names_read(statements))
    return list(_lines(_with_deletions(_nested(statements, counts)), depth))


def _lines(statements: list[Statement], depth: int) -> Iterator[str]:
    for text, expression, _, body in statements or [Statement("pass")]:
        if text == "while True:" and body and body[0].text.startswith("if not "):
            text, body = f"while {_tidy(body[0].text[len('if not ') : -1])}:", body[1:]
        indent = "    " * depth
        line = indent + (text if expression is None else f"{text} = {expression}")
        yield from [line] if body is not None or len(line) <= WIDTH else _wrapped(line, indent)
        if body is not None:
            yield from _lines(body, depth + 1)


def _wrapped(line: str, indent: str) -> list[str]:
    """With the arguments of its call on lines of their own."""
    call = getattr(ast.parse(line.strip()).body[0], "value", None)
    if not isinstance(call, ast.Call) or not line.endswith(ast.unparse(call)):
        return [line]
    # The function's own text may need its parentheses, as in (a + b).to(dtype).
    head = ast.unparse(ast.Call(call.func, [], []))[:-1]
    rows = [line.removesuffix(ast.unparse(call)) + head, f"{indent}   "]
    for argument in map(ast.unparse, [*call.args, *call.keywords]):
        if len(rows[-1]) + len(argument) + 2 > WIDTH and rows[-1].strip():
            rows.append(f"{indent}   ")
        rows[-1] += f" {argument},"
    return [*rows, f"{indent})"]
