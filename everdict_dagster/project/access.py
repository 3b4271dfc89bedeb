"""`project.access`: the server's tokens."""

from everdict_dagster.operations.people.record import local_user
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.access import Access, Role
from everdict_dagster.records.data.judgments import Principal
from everdict_dagster.store import Store
from everdict_dagster.store.access import Replies, Tokens


class AccessControl:
    def __init__(self, store: Store) -> None:
        self._store, self._tokens = store, Tokens(store.files)
        self.replies = Replies(store.files, store.workspace)

    def create_token(
        self, name: str | None = None, *, role: Role = "member", service: bool = False
    ) -> tuple[str, Access]:
        """For this workspace, and by default for you. The token cannot be shown again."""
        if name is not None and not name.strip():
            raise InputError("A token's name must not be blank.")
        principal = Principal(kind="service" if service else "user", id=(name or local_user().id).strip())
        return self._tokens.create(self._store.workspace, principal, role)

    def local_member(self) -> Access:
        """For a caller that the operator started as a child process."""
        return Access(id="local", workspace=self._store.workspace, principal=local_user(), role="member")

    def local_admin(self) -> Access:
        return self.local_member().replace(id="operator", role="admin")

    def authenticate(self, token: str) -> Access | None:
        return self._tokens.find(token)

    def revoke(self, token_id: str) -> None:
        self._tokens.revoke(token_id)

    def tokens(self) -> list[Access]:
        return self._tokens.all()
