"""`everdict init`: a small working project."""

from pathlib import Path

from everdict_dagster.records.base.errors import ConflictError, InputError

_STARTER = Path(__file__).with_name("starter")
_IGNORED = (b".everdict/", b".env", b".tmp_dagster_home*/", b"__pycache__/")


def init_project(folder: Path) -> list[Path]:
    """Nothing is overwritten: if one of the files is there, none is written."""
    sources = {folder / file.relative_to(_STARTER).with_suffix(""): file for file in sorted(_STARTER.rglob("*.in"))}
    if taken := [str(path) for path in sources if path.exists()]:
        raise ConflictError(f"Already there: {', '.join(taken)}. Nothing was written; start in another folder.")
    try:
        for path, source in sources.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source.read_bytes())
        ignored = _ignore(folder / ".gitignore")
    except OSError as cause:
        raise InputError(f"Cannot write {cause.filename}: {cause.strerror}.") from cause
    return [*sources, *ignored]


def _ignore(path: Path) -> list[Path]:
    """The store holds whole conversations, and .env holds keys. A file that is there only gains what it lacks."""
    content = path.read_bytes() if path.exists() else b""
    lacking = [entry for entry in _IGNORED if entry not in content.splitlines()]
    start = b"\n" if content and not content.endswith(b"\n") else b""
    if lacking:
        path.write_bytes(content + start + b"".join(entry + b"\n" for entry in lacking))
    return [path] if lacking else []
