"""Who may call the server."""

from typing import Literal, get_args

from everdict_dagster.records.base.record import Record
from everdict_dagster.records.data.judgments import Principal

Role = Literal["viewer", "member", "admin"]


class Access(Record):
    """What a token stands for. The token itself is never stored."""

    id: str
    workspace: str
    principal: Principal
    role: Role
    revoked: bool = False

    def allows(self, needed: Role) -> bool:
        return get_args(Role).index(self.role) >= get_args(Role).index(needed)
