"""The `repo` environment: a git repository for the agent to change, and the diff that it leaves."""

from everdict_dagster.harnesses.workbench import Workbench
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data.environments import RepoSource

_GIT = "git -c safe.directory='*' -c user.name=everdict -c user.email=everdict@localhost -c core.quotePath=false"
_COMMIT = f"git init -q . && {_GIT} add -A && {_GIT} commit -q --allow-empty -m start"
_FIND = "git rev-parse -q --verify --end-of-options"
_CLONE = f'git clone -q -- "$1" . && git checkout -q --detach "$({_FIND} "$2" || {_FIND} "origin/$2")"'
MAX_DIFF_BYTES = 4_000_000


async def create(bench: Workbench, source: RepoSource) -> str:
    """Returns the commit that the agent starts from."""
    if source.git:
        await bench.must(f"Cloning {source.git}", _CLONE, source.git, source.ref or "HEAD")
    else:
        await bench.must("Making the repository", f"[ -e .git ] || {{ {_COMMIT}; }}", files=source.files)
    return (await bench.must("Reading the repository", f"{_GIT} rev-parse HEAD")).strip()


async def snapshot(bench: Workbench, start: str) -> dict[str, Json] | None:
    """All that changed since `start`, committed or not. None if the agent has wrecked the repository."""
    names = await bench.shell(f'{_GIT} add -A && {_GIT} diff --cached --name-only -z "$1"', start)
    if names.code:
        return None
    diff = (await bench.shell(f'{_GIT} diff --cached --no-ext-diff "$1" | head -c {MAX_DIFF_BYTES}', start)).stdout
    if len(diff.encode()) >= MAX_DIFF_BYTES:
        diff = f"{bench.scrub.after_cut(diff)}\n[cut at {MAX_DIFF_BYTES:,} bytes]"
    return {"kind": "repo", "diff": diff, "changedFiles": names.stdout.split("\0")[:-1], "headSha": start}
