"""Browsers that have signed in. A session outlasts a restart, but not the key that opened it."""

import secrets
from datetime import UTC, datetime, timedelta

from evaluation.operations.keys import OPERATOR, KeyHolder, Keys, digest_of_key
from storage import sessions
from storage.database import Database

LIFETIME = timedelta(hours=12)
_MOST_IN_A_PROJECT = 1000


class Sessions:
    def __init__(self, database: Database, keys: Keys) -> None:
        self._database = database
        self._keys = keys

    async def begin(self, holder: KeyHolder, key: str) -> str:
        """The token for the browser's cookie."""
        token = secrets.token_urlsafe(32)
        opened_by = _with_token(token, key) if holder.is_operator else digest_of_key(key)
        end = datetime.now(UTC) + LIFETIME
        await self._database.write(
            sessions.add, digest_of_key(token), opened_by, holder.project, end, _MOST_IN_A_PROJECT
        )
        return token

    async def holder_of(self, token: str, operator_key: str) -> KeyHolder | None:
        opened_by = await self._database.read(sessions.key_digest_of, digest_of_key(token))
        if opened_by is None:
            return None
        return OPERATOR if opened_by == _with_token(token, operator_key) else await self._keys.holder_by(opened_by)

    async def end(self, token: str) -> None:
        await self._database.write(sessions.delete, digest_of_key(token))


def _with_token(token: str, operator_key: str) -> str:
    """A person chose that key, so its plain digest in a backup might be guessed."""
    return digest_of_key(token + operator_key)
