"""Turns a TensorFlow model into a PyTorch module. TensorFlow is imported only when that is asked.

A front end reads the source into a graph of our own, passes rewrite that, and it is written as
Python. `pipeline.py` lists the stages.
"""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from torch.nn.modules.module import register_module_module_registration_hook

from .._core.surface.registry import public
from .._core.surface.releases import DEFAULT, RELEASES, Rules
from .broadcasts import note_submodule
from .frontends import import_tensorflow
from .ir.names import is_plain_identifier
from .port import ORIGINS, Origin, Port

_CONSTRAINED = (
    "{} variables have a constraint, which is the optimizer's work. One from "
    "port.optimizer_from(keras_optimizer) applies them. With any other, call "
    "port.apply_constraints() after each step."
)

register_module_module_registration_hook(note_submodule)


@public("from_tensorflow")
def from_tensorflow(
    source: Any,
    *inputs: Any,
    modules: bool = False,
    y_true: Any = None,
    sample_weight: Any = None,
    methods: Mapping[str, Any] | None = None,
    signature: str | None = None,
    feeds: Sequence[str] | None = None,
    fetches: Sequence[str] | None = None,
    pinned: Mapping[str, Any] | None = None,
    weights: str | PathLike[str] | None = None,
    rules: Rules = DEFAULT,
) -> Port:
    """A PyTorch module with the source's weights, values, gradients and random numbers.

    On the package it follows the installed TensorFlow, and under `compat` that release.

    Args:
        source: A Keras model or layer, a `tf.Module`, a function that `tf.function` can trace, or
            the path of a Keras file, a SavedModel, a frozen graph or a version 1 checkpoint.
        inputs: For each argument, an example or a `tf.TensorSpec`, or a nest of them. A spec's
            `None` sizes stay dynamic, and so does the batch of a Keras model. They may be left
            out where the source declares them.
        modules: Whether to write the layers as real submodules, with PyTorch's names and layouts.
        y_true, sample_weight: Examples of a compiled model's labels and weights. The port then
            gives the compiled loss when it is called with them.
        methods: Further methods over the same weights. Each is a source, or a tuple of a source
            and its inputs.
        signature: The name of the SavedModel's signature to port.
        feeds: For a version 1 graph, the tensors that the port takes, such as `["x:0"]`.
        fetches: For a version 1 graph, the tensors that the port returns, in a list.
        pinned: Fixed values for a graph's tensors or a SavedModel's inputs, by name.
        weights: The weights file for a Keras model's JSON, or the checkpoint for a graph.
    """
    options = {"signature": signature, "feeds": feeds, "fetches": fetches, "pinned": pinned}
    labels = {"y_true": y_true, "sample_weight": sample_weight}
    port, traced = ported(
        source,
        inputs,
        release_of(rules),
        {**options, "weights": weights},
        modules,
        {name: example for name, example in labels.items() if example is not None},
        methods,
    )
    for note in traced.program.notes:
        warnings.warn(f"from_tensorflow: {note}", stacklevel=3)
    return port


def ported(
    source: Any,
    inputs: Sequence[Any],
    release: str,
    options: Mapping[str, Any],
    modules: bool = False,
    labels: Mapping[str, Any] | None = None,
    methods: Mapping[str, Any] | None = None,
) -> tuple[Port, Any]:
    """The port, and the trace of its source."""
    import_tensorflow("from_tensorflow")
    from .building import built, source_variables
    from .frontends.evaluating import evaluated
    from .frontends.files import opened
    from .frontends.tracing import trace
    from .pipeline import convert

    calls = {"forward": (opened(source, **options), inputs)}
    for name, given in (methods or {}).items():
        _check_method_name(name)
        other, *examples = given if isinstance(given, (tuple, list)) and given else (given,)
        calls[name] = opened(other), examples
    traced = trace(calls, modules, labels)
    if count := sum(x.constraint is not None for x in traced.originals.values()):
        traced.program.notes.append(_CONSTRAINED.format(count))
    written = convert(traced.program, evaluated, release, modules)
    port = built(written)
    variables = [traced.originals[x] for x in source_variables(written.places)]
    is_from_path = isinstance(source, (str, PathLike))
    ORIGINS[port] = Origin(source, variables, traced.layers, is_from_path)
    return port, traced


def _check_method_name(name: Any) -> None:
    is_name = isinstance(name, str) and is_plain_identifier(name) and not name.startswith("_")
    if not is_name or hasattr(Port(), name) or name in ("constants", "streams"):
        raise ValueError(
            f"from_tensorflow: methods has the key {name!r}, but each must be a name that a port "
            "does not have already"
        )


def release_of(rules: Rules) -> str:
    for (major, minor), known in RELEASES.items():
        if known == rules._replace(sparse_gradients=False):
            # The source is written in version 2's names, and the graph itself holds the rest.
            return "2.0" if known.is_v1 else f"{major}.{minor}"
    version = import_tensorflow("from_tensorflow").__version__
    major, minor = map(int, version.split(".")[:2])
    if (major, minor) > max(RELEASES):
        newest = "{}.{}".format(*max(RELEASES))
        raise NotImplementedError(
            f"from_tensorflow: TensorFlow {version} is newer than any whose gradients are known. "
            f"Upgrade tfgrad_torch, or call compat({newest!r}).from_tensorflow."
        )
    return f"{major}.{minor}"


@public("register_lowering")
def register_lowering(op: str, template: str) -> None:
    """Tells `from_tensorflow` how to write one more raw op, or to write one another way.

    `template` is a Python expression over `torch`, `F` and `tg`, which gives a tuple for several
    outputs. In it `{0}` is the first input as a tensor, `{0:s}` the same as Python's numbers where
    those are known, `{name}` an attribute, and `{result_dtype}` the last output's dtype. An
    attribute that it leaves out must have its default value.
    """
    from .lowerings import REGISTERED
    from .lowerings.syntax import parsed

    for argument, value in (("op", op), ("template", template)):
        if not isinstance(value, str):
            raise TypeError(f"register_lowering: {argument} is {value!r}, but must be a string")
    try:
        parsed(template)
    except (SyntaxError, ValueError) as error:
        raise ValueError(
            f"register_lowering: template is {template!r}, which is no expression: {error.args[0]}"
        ) from None
    REGISTERED[op] = template
