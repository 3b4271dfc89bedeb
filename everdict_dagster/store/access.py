"""The server's tokens, and the replies that it keeps for idempotency keys."""

import hashlib
import io
import secrets

from everdict_dagster.records.base.errors import NotFoundError
from everdict_dagster.records.data.access import Access, Role
from everdict_dagster.records.data.judgments import Principal
from everdict_dagster.store import tables
from everdict_dagster.store.files import Files
from everdict_dagster.store.log import Log


def _hashed(token: str) -> str:
    """A token has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Tokens:
    """Of all workspaces. Each check reads the log's tail, so a revocation takes effect at once."""

    def __init__(self, files: Files) -> None:
        self._log = Log(files, "_access/tokens", tables.TOKENS)

    def _by_hash(self) -> dict[str, Access]:
        rows = self._log.table().select(["hash", "access"]).to_pylist()
        return {row["hash"]: Access.model_validate_json(row["access"]) for row in rows}

    def create(self, workspace: str, principal: Principal, role: Role) -> tuple[str, Access]:
        token = f"evd_{secrets.token_urlsafe(32)}"
        access = Access(id=secrets.token_hex(4), workspace=workspace, principal=principal, role=role)
        self._log.append({"hash": _hashed(token), "access": access.model_dump_json()})
        return token, access

    def find(self, token: str) -> Access | None:
        access = self._by_hash().get(_hashed(token))
        return access if access and not access.revoked else None

    def revoke(self, token_id: str) -> None:
        for hashed, access in self._by_hash().items():
            if access.id == token_id:
                return self._log.append({"hash": hashed, "access": access.replace(revoked=True).model_dump_json()})
        raise NotFoundError("token", token_id, (access.id for access in self.all()))

    def all(self) -> list[Access]:
        return list(self._by_hash().values())


class Replies:
    def __init__(self, files: Files, workspace: str) -> None:
        self._files, self._folder = files, f"{workspace}/idempotency"

    def _path(self, key: str) -> str:
        return f"{self._folder}/{(name := _hashed(key))[:2]}/{name}"

    def get(self, key: str) -> bytes | None:
        if not self._files.exists(self._path(key)):
            return None
        with self._files.open(self._path(key)) as file:
            return file.read()

    def keep(self, key: str, reply: bytes) -> None:
        self._files.create(self._path(key), io.BytesIO(reply))
