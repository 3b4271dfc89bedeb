"""An agent's source: the entrypoint's module and the modules that it imports from the project."""

import ast
import functools
import glob
import importlib
import importlib.util
import posixpath
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from everdict_dagster.harnesses import name_clashes
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import digest, fingerprint

_OUR_PACKAGE = __name__.partition(".")[0]
_LOADED_AT = time.time()
_imported: dict[str, tuple[Path, str]] = {}
"""What each module's file held when we imported it."""
_imported_together: dict[str, set[str]] = {}
"""The modules that each entrypoint's module brought with it."""
_imported_with: dict[str, dict[str, str]] = {}
"""What the `files` of each entrypoint's module held when we imported it, since it may have read them then."""
_added_to_path: set[Path] = set()
"""By the modules that we imported. A digest must be the same before and after that."""
_INSTALLED = ("site-packages", "dist-packages")


def is_installed(path: str | Path) -> bool:
    """As a library is. A package that is installed as editable is not."""
    return not set(_INSTALLED).isdisjoint(Path(path).parts)


def _file_of(module: str, root: Path) -> Path | None:
    base = root.joinpath(*module.split("."))
    return next((file for file in (base / "__init__.py", base.with_suffix(".py")) if file.is_file()), None)


def _imports(source: bytes, package: str) -> Iterator[str]:
    with suppress(SyntaxError, ValueError, ImportError):  # importing it will say what is wrong
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def root_of(module: str, folder: Path) -> Path:
    return next((root for root in (folder, *map(Path, sys.path)) if _file_of(module, root)), folder)


def _other_root(package: str, folder: Path) -> Path | None:
    """Where a package of the team's own is: in `src/`, on PYTHONPATH, or installed as editable."""
    if package in sys.stdlib_module_names:
        return None
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(package):
            place = next(iter(spec.submodule_search_locations or ()), spec.origin)
            root = Path(place).resolve().parent if place else None
            if root not in _added_to_path:
                return root if root and not is_installed(root) else None
    # The code may put one of the project's folders on the path itself.
    return next((root for root in sorted(folder.glob("[!.]*")) if root.is_dir() and _file_of(package, root)), None)


def source_files(module: str, folder: Path) -> dict[str, tuple[Path, str]]:
    """Each module's file and fingerprint, found without running any of it."""
    root = root_of(module, folder)
    found: dict[str, tuple[Path, str]] = {}
    waiting = [module]
    # Among installed packages, follow only the agent's own.
    within = f"{module.partition('.')[0]}." if root.name in _INSTALLED else ""

    @functools.cache
    def root_for(package: str) -> Path:
        return root if _file_of(package, root) or (root / package).is_dir() else _other_root(package, folder) or root

    while waiting:
        name = waiting.pop()
        package = name.partition(".")[0]
        followed = package not in ("", _OUR_PACKAGE) and f"{name}.".startswith(within)
        if name in found or not followed or not (file := _file_of(name, root_for(package))):
            continue
        source = file.read_bytes().replace(b"\r\n", b"\n")
        found[name] = (file.resolve(), fingerprint(source))
        parent = name.rpartition(".")[0]
        waiting += [parent, *_imports(source, name if file.name == "__init__.py" else parent)]
    return found


def source_digest(module: str, folder: Path) -> str:
    return digest({name: content for name, (_, content) in source_files(module, folder).items()})


def _is_stale(name: str, file: Path, content: str) -> bool:
    loaded = getattr(sys.modules.get(name), "__file__", None)
    if loaded is None:
        return False
    if name in _imported:
        return _imported[name] != (file, content)
    return Path(loaded).resolve() != file or file.stat().st_mtime > _LOADED_AT  # the user imported it


def import_current(module: str, folder: Path, patterns: Sequence[str] = ()) -> ModuleType:
    """Import the source as it is now, in a notebook too, where an older edit may be loaded."""
    if sys.path[:1] != [str(folder)]:
        name_clashes.load_ours_if_any(folder)
        sys.path.insert(0, str(folder))
    files = source_files(module, folder)
    stale = {name for name, now in files.items() if _is_stale(name, *now)}
    data, before = files_digest(patterns, folder), _imported_with.setdefault(module, {})
    if module in sys.modules and not data.items() <= before.items():
        stale = set(files)
    before.update(data)
    if stale:
        # Another entrypoint that shares an edited module would otherwise keep the old one.
        sharing = [names for names in _imported_together.values() if names & stale]
        for name in set(files).union(*sharing) - {"__main__"}:
            sys.modules.pop(name, None)
    _imported_together[module] = set(files)
    for name, (file, content) in files.items():
        # Bytecode is taken as current if the size and the second of the edit match.
        with suppress(OSError):
            bytecode = Path(importlib.util.cache_from_source(str(file)))
            was_edited = _imported.get(name, (file, content)) != (file, content)
            if was_edited or bytecode.stat().st_mtime_ns <= file.stat().st_mtime_ns:
                bytecode.unlink()
    importlib.invalidate_caches()
    _imported.update(files)
    path = set(sys.path)
    try:
        return importlib.import_module(module)
    finally:
        _added_to_path.update(Path(entry).resolve() for entry in set(sys.path) - path)


def load_function(entrypoint: str, folder: Path, role: str, files: Sequence[str] = ()) -> Callable[..., Any]:
    module, _, name = entrypoint.partition(":")
    try:
        function: Any = functools.reduce(getattr, name.split("."), import_current(module, folder, files))
    except (Exception, SystemExit) as cause:
        frames = [frame for frame in traceback.extract_tb(cause.__traceback__) if frame.name == "<module>"]
        own = [frame for frame in frames if frame.filename.startswith(str(folder))] or frames
        place = (
            f" at {own[-1].filename}, line {own[-1].lineno}" if own and Path(own[-1].filename).suffix == ".py" else ""
        )
        raise InputError(f"Cannot load {entrypoint}, {role}: {type(cause).__name__}{place}: {cause}") from cause
    return function  # type: ignore[no-any-return]


def files_digest(patterns: Sequence[str], folder: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    for pattern in patterns:
        names = [name for name in glob.glob(pattern, root_dir=folder, recursive=True) if (folder / name).is_file()]
        if not names:
            raise InputError(f"No file matches {pattern!r}, which is among the `files` of a harness or a judge.")
        found |= {name: fingerprint((folder / name).read_bytes()) for name in names}
    return found


def git_state(folder: Path, ignoring: set[str]) -> tuple[str | None, str | None]:
    """The revision, and a digest of its files but for those, relative to `folder`, that are no part of the agent."""

    def git(*arguments: str) -> str:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True, timeout=30)
        return done.stdout.decode(errors="replace").strip()

    with suppress(OSError, subprocess.SubprocessError):
        revision, *prefix = git("rev-parse", "HEAD", "--show-prefix").splitlines()
        left_out = {posixpath.normpath(posixpath.join(*prefix, name)) for name in ignoring}
        entries = git("ls-tree", "-rz", "--full-tree", revision).split("\0")
        return revision, fingerprint(
            "\0".join(one for one in entries if one.partition("\t")[2] not in left_out).encode()
        )
    return None, None
