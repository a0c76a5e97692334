"""Browsers that have signed in. A session outlasts a restart, but not the key that opened it."""

import secrets
from datetime import UTC, datetime, timedelta

from evaluation.core.config import Config
from evaluation.operations.keys import OPERATOR, KeyHolder, digest_of_key, holder_by
from storage import sessions
from storage.rows import Cursor

LIFETIME = timedelta(hours=12)
_MOST_IN_A_PROJECT = 1000


def begin_session(cursor: Cursor, holder: KeyHolder, key: str) -> str:
    """Return the token for the browser's cookie."""
    token = secrets.token_urlsafe(32)
    opened_by = _with_token(token, key) if holder.is_operator else digest_of_key(key)
    end = datetime.now(UTC) + LIFETIME
    sessions.add(cursor, digest_of_key(token), opened_by, holder.project, end, _MOST_IN_A_PROJECT)
    return token


def signed_in_with(cursor: Cursor, config: Config, token: str, operator_key: str) -> KeyHolder | None:
    if (opened_by := sessions.key_digest_of(cursor, digest_of_key(token))) is None:
        return None
    return OPERATOR if opened_by == _with_token(token, operator_key) else holder_by(cursor, config, opened_by)


def end_session(cursor: Cursor, token: str) -> None:
    sessions.delete(cursor, digest_of_key(token))


def _with_token(token: str, operator_key: str) -> str:
    """A person chose that key, so its plain digest in a backup might be guessed."""
    return digest_of_key(token + operator_key)
