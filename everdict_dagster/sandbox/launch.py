"""The command line that starts a worker. It holds the source of `inside/`, so nothing is installed or mounted."""

import json
from functools import cache
from pathlib import Path

from everdict_dagster.sandbox.box import BoxSpec

_MODULES = ("frames", "processes", "jobs", "child", "forker", "tunnel", "worker")
"""Each imports only those before it."""
# The modules are forgotten once they have found each other: under the local runtime, a judge may import the real ones.
_LOADER = """
import json, sys
sources = json.loads(sys.argv.pop())
for name, source in sources.items():
    module = sys.modules[name] = type(sys)(name)
    exec(compile(source, name, "exec"), module.__dict__)
loaded = [sys.modules.pop(name) for name in sources]
module.main()
"""
# The last two leave a script nothing to use, should it get hold of an object from outside its context.
_NODE = (
    "node",
    "--no-warnings",
    "--experimental-vm-modules",
    "--frozen-intrinsics",
    "--disallow-code-generation-from-strings",
)


def worker_arguments(spec: BoxSpec, *, root: str, contained: bool) -> list[str]:
    """What follows `python3`. The commands' folders are made under `root`."""
    memory = spec.memory_mb << 20
    settings = {
        "contained": contained,
        "root": root,
        "shared": spec.shared,
        "lasting": spec.lasting,
        "memory": memory,
        "preload": spec.preload,
        "warm": spec.warm_sdk and f"{_source('warmup.py')}\nwarm({spec.warm_sdk!r}, {spec.network or not contained})",
        "node": spec.node_contexts
        and [*_NODE, "-e", _source("contexts.cjs"), _source("stand_ins.cjs"), root, str(memory)],
    }
    sources = {f"{__package__}.inside.{name}": _source(f"{name}.py") for name in _MODULES}
    return ["-c", _LOADER, json.dumps(settings), json.dumps(sources)]


@cache
def _source(name: str) -> str:
    return (Path(__file__).with_name("inside") / name).read_text(encoding="utf-8")
