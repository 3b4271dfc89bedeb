"""A project's file may have a library's name, such as `statistics.py`, and its folder comes first on the path."""

import functools
import importlib
import importlib.machinery
import pkgutil
import sys
from pathlib import Path

_OURS = __name__.partition(".")[0]
_LOADED_AS_NEEDED = ("judges", "operations", "project", "reports", "store")


def load_ours_if_any(folder: Path) -> None:
    """Before the folder is put on the path. What we would import later then has its libraries already."""
    is_worker = f"{_OURS}.project" not in sys.modules  # which only calls the agent
    if not is_worker and any(_is_taken(module.name, folder) for module in pkgutil.iter_modules([str(folder)])):
        _load_ours()


def _is_taken(name: str, folder: Path) -> bool:
    if name in sys.stdlib_module_names:
        return True
    spec = importlib.machinery.PathFinder.find_spec(name, [entry for entry in sys.path if entry != str(folder)])
    return bool(spec and spec.origin and Path(spec.origin).parent not in (folder, folder / name))


@functools.cache
def _load_ours() -> None:
    for name in _LOADED_AS_NEEDED:
        package = importlib.import_module(f"{_OURS}.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
