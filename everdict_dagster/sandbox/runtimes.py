"""Choosing a runtime by name. `local` is the operator's choice alone."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from everdict_dagster.records.base.errors import NotFoundError

if TYPE_CHECKING:
    from everdict_dagster.sandbox.box import Runtime
    from everdict_dagster.sandbox.containers import DockerRuntime


class Runtimes:
    def __init__(self, default: str, hosts: Mapping[str, str]) -> None:
        self.default = default
        self._hosts: dict[str, str | None] = {"docker": None, **hosts}
        if default != "local" and default not in self._hosts:
            raise NotFoundError("runtime", default, ["local", *self._hosts])

    def choose(self, asked_by_spec: str | None) -> "Runtime":
        from everdict_dagster.sandbox.local import LocalRuntime

        name = asked_by_spec or self.default
        return LocalRuntime() if name == self.default == "local" else self.docker(name)

    def docker(self, name: str | None = None) -> "DockerRuntime":
        from everdict_dagster.sandbox.containers import DockerRuntime

        name = name or ("docker" if self.default == "local" else self.default)
        if name not in self._hosts:
            raise NotFoundError("runtime that a spec may choose named", name, self._hosts)
        return DockerRuntime(name, self._hosts[name])
