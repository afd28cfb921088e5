"""The package's imports point only downward, and never in a circle."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import fastboost

LAYERS = [
    "_sklearn", "_parallel.shards", "_kernels", "_parallel", "_data", "_model", "_objectives",
    "_metrics", "_trees", "_training", "_auto", "_formats", "_dask", "_estimators", "plot",
    "compat",
]  # fmt: skip
ROOT = Path(fastboost.__file__).parent


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


FILES = [path for pattern in ("*.py", "*.pyi") for path in ROOT.rglob(pattern)]
MODULES = {module_name(path) for path in FILES}


def imports(path):
    """Every name that a file imports, also inside functions and only for type checkers."""
    package = ".".join(path.relative_to(ROOT.parent).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def own_imports():
    graph = {name: set() for name in MODULES}
    for path in FILES:
        for name in imports(path):
            if name.partition(".")[0] == "fastboost":
                graph[module_name(path)].add(name if name in MODULES else name.rpartition(".")[0])
    return graph


def layer(module):
    if module == "fastboost":
        return len(LAYERS)
    return next(i for i, name in enumerate(LAYERS) if f"{module}.".startswith(f"fastboost.{name}."))


def test_imports_point_downward():
    graph = own_imports()
    assert "fastboost._training.trainer" in graph["fastboost._estimators.base"]
    assert not [(a, b) for a, used in graph.items() for b in used if layer(b) > layer(a)]


def test_there_is_no_import_cycle():
    assert set(TopologicalSorter(own_imports()).static_order()) == MODULES


def test_one_module_uses_scikit_learns_private_names():
    users = {
        module_name(path)
        for path in FILES
        for name in imports(path)
        if name.startswith("sklearn") and "._" in name
    }
    assert users == {"fastboost._sklearn"}
