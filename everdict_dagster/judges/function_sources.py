"""The digest of a judge's function: the files of one that is named, or the code and closure of one that is given."""

from pathlib import Path

from everdict_dagster.harnesses import sources
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import digest, dump_bytes, fingerprint
from everdict_dagster.records.specs.function_judges import PythonJudgeSpec


def with_source_digest(spec: PythonJudgeSpec, folder: Path) -> PythonJudgeSpec:
    if isinstance(spec.entrypoint, str):
        code = sources.source_digest(spec.entrypoint.partition(":")[0], folder)
    else:
        from everdict_dagster.judges.function_description import Description

        try:
            code = fingerprint(dump_bytes(Description(folder).of(spec.entrypoint)))
        except Exception as cause:  # a user's objects may raise anything
            raise InputError(
                f"Cannot read what the function of the judge {spec.id} uses ({type(cause).__name__}). "
                "Put it in a file, and name it as `module:function`."
            ) from cause
    return spec.replace(source_digest=digest([code, sources.files_digest(spec.files, folder)]))
