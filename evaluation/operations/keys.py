"""API keys: each belongs to a project and has a scope."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from evaluation.core.config import DEFAULT_PROJECT, Config
from evaluation.core.errors import NotFound, unknown
from evaluation.core.inputs import Name, Strict, Text
from providers.message_parts import naming
from storage import keys
from storage.records import KeyRow
from storage.rows import Cursor

# Each includes those before it.
Scope = Literal["read", "run", "admin"]


@dataclass(frozen=True)
class KeyHolder:
    project: str
    scope: str
    # The operator manages every project's keys, but sees only the default project's work.
    is_operator: bool = False
    # The key came out of a backup, and may have been revoked since.
    is_held: bool = False

    def may(self, scope: Scope) -> bool:
        return get_args(Scope).index(self.scope) >= get_args(Scope).index(scope)


OPERATOR = KeyHolder(DEFAULT_PROJECT, "admin", is_operator=True)


class NewKey(Strict):
    scope: Scope
    project: Name | None = Field(None, description="Default: the caller's own. Only the operator may name another.")
    name: Text | None = None


class Key(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    project: str
    scope: Scope
    name: str | None
    created_at: datetime
    revoked_at: datetime | None
    held: bool = Field(False, description="A restore disabled it, and it works again once that is confirmed.")


class IssuedKey(Key):
    key: str = Field(description="Shown this once. Only its hash is stored.")


def holder_by(cursor: Cursor, config: Config, digest: str) -> KeyHolder | None:
    row = keys.in_force(cursor, digest)
    return KeyHolder(row.project, row.scope, is_held=row.held) if row and row.project in config.project_names else None


def issue(cursor: Cursor, config: Config, caller: KeyHolder, new: NewKey) -> IssuedKey:
    project = new.project or caller.project
    if project not in (allowed := config.project_names if caller.is_operator else [caller.project]):
        raise unknown("project", project, allowed)
    key = f"oa_{secrets.token_urlsafe(32)}"
    row = KeyRow(f"key_{secrets.token_hex(8)}", project, new.scope, new.name, digest_of_key(key), datetime.now(UTC))
    keys.add(cursor, row)
    return IssuedKey(**Key.model_validate(row).model_dump(), key=key)


def visible_to(cursor: Cursor, caller: KeyHolder) -> list[Key]:
    return list(map(Key.model_validate, keys.of_project(cursor, None if caller.is_operator else caller.project)))


def revoke(cursor: Cursor, caller: KeyHolder, key_id: str) -> None:
    if all(key.id != key_id for key in visible_to(cursor, caller)):
        raise NotFound(naming("There is no key with that id. `GET /keys` lists them."))
    keys.revoke(cursor, key_id)


def digest_of_key(key: str) -> str:
    """A key is 256 random bits, so a slow password hash would add nothing."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
