"""Lays the declared names out as TensorFlow's modules: for the package, and for each release."""

import importlib
import itertools
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ._core.publishing import published
from ._core.registry import DECLARATIONS, Declaration, public
from ._core.releases import DEFAULT, RELEASES, Rules

_PACKAGE = "tfgrad_torch"


@public("Namespace")
class Namespace(ModuleType):
    """What `compat` returns: every public name of `tfgrad_torch`, for one release.

    TensorFlow's modules, such as `math`, are of this class too.
    """

    def __init__(self, name: str, spelling: str) -> None:
        super().__init__(name)
        self.__spec__, self.__path__ = ModuleSpec(name, None, is_package=True), []
        self._spelling = spelling
        sys.modules[name] = self

    def __repr__(self) -> str:
        return self._spelling

    def __reduce__(self) -> tuple[object, ...]:
        return importlib.import_module, (self.__name__,)


_namespaces: list[tuple[tuple[int, int], bool, Namespace]] = []


@public("compat")
def compat(release: str, *, sparse_gradients: bool = False) -> Namespace:
    """The whole API, following a TensorFlow release such as "2.21.0".

    `release` is a `tf.__version__` string. With `sparse_gradients`, `gather` and `gather_nd` give
    a sparse gradient wherever TensorFlow gives `IndexedSlices`. Namespaces hold no global state, so
    several work side by side, across threads and under `torch.compile`.
    """
    # No regular expression, so that Dynamo can trace a call.
    parts = release.split(".") if isinstance(release, str) else []
    if len(parts) >= 2 and all([part.isascii() and part.isdigit() for part in parts[:2]]):  # noqa: C419
        for known, is_sparse, namespace in _namespaces:
            if (int(parts[0]), int(parts[1])) <= known and is_sparse == bool(sparse_gradients):
                return namespace
    major, minor = max(RELEASES)
    raise ValueError(
        f"compat: release is {release!r}, but must be a version up to {major}.{minor}, "
        "such as '2.21.0'"
    )


def lay_out(package: ModuleType) -> None:
    """Gives `package` its public names, and makes the namespaces that `compat` returns."""
    shared: dict[int, Any] = {}
    _fill(package, _PACKAGE, DEFAULT, shared)
    for (major, minor), is_sparse in itertools.product(RELEASES, (False, True)):
        suffix, option = ("_sparse", ", sparse_gradients=True") if is_sparse else ("", "")
        spelling = f"{_PACKAGE}.compat('{major}.{minor}'{option})"
        namespace = Namespace(f"{_PACKAGE}._release_{major}_{minor}{suffix}", spelling)
        rules = RELEASES[major, minor]._replace(sparse_gradients=is_sparse)
        _fill(namespace, spelling, rules, shared)
        _namespaces.append(((major, minor), is_sparse, namespace))


def _fill(root: ModuleType, spelling: str, rules: Rules, shared: dict[int, Any]) -> None:
    modules = {"": root}
    vars(root)["__all__"] = []

    def module_at(path: str) -> ModuleType:
        if path not in modules:
            modules[path] = Namespace(f"{root.__name__}.{path}", f"{spelling}.{path}")
            vars(modules[path])["__all__"] = []
            put(path, modules[path])
        return modules[path]

    def put(path: str, member: Any) -> None:
        parent, _, name = path.rpartition(".")
        names = vars(module_at(parent))
        names[name] = member
        if not name.startswith("_"):
            names["__all__"].append(name)

    for declaration in DECLARATIONS:
        member = _member(declaration, root.__name__, rules, shared)
        for path in declaration.paths:
            put(path, member)


def _member(declaration: Declaration, root: str, rules: Rules, shared: dict[int, Any]) -> Any:
    if declaration.choose is not None:
        return declaration.choose(rules)
    if not (declaration.is_op or declaration.takes_rules):
        return declaration.member
    if declaration.takes_rules or id(declaration) not in shared:
        module, _, name = f"{root}.{declaration.paths[0]}".rpartition(".")
        shared[id(declaration)] = published(declaration, rules, module, name)
    return shared[id(declaration)]
