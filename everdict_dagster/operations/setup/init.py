"""`everdict init`: a small working project."""

from pathlib import Path

from everdict_dagster.records.base.errors import ConflictError, InputError

_STARTER = Path(__file__).with_name("starter")


def init_project(folder: Path) -> list[Path]:
    """Nothing is overwritten: if one of the files is there, none is written."""
    sources = {folder / file.relative_to(_STARTER).with_suffix(""): file for file in sorted(_STARTER.rglob("*.in"))}
    if taken := [str(path) for path in sources if path.exists()]:
        raise ConflictError(f"Already there: {', '.join(taken)}. Nothing was written; start in another folder.")
    try:
        for path, source in sources.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source.read_bytes())
    except OSError as cause:
        raise InputError(f"Cannot write {cause.filename}: {cause.strerror}.") from cause
    return list(sources)
