"""Keys, sign-in links and sessions. Each is a random secret, of which only the SHA-256 is stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from sqlalchemy import Connection

from workers.store.database import run
from workers.store.schema.rights import KeyKind, KeyRole

SESSION_LIFE = timedelta(days=14)
LINK_LIFE = timedelta(hours=1)


@dataclass(frozen=True, kw_only=True)
class Key:
    id: UUID
    kind: KeyKind
    role: KeyRole
    owner_id: int | None
    owner: str | None
    label: str
    created_at: datetime
    expires_at: datetime | None
    used_at: datetime | None


_KEYS = """
    SELECT k.id, kind, role, owner_id, o.name AS owner, label, k.created_at, expires_at, used_at
    FROM keys k LEFT JOIN owners o ON o.id = owner_id
"""


def _digest(secret: str) -> bytes:
    """256 random bits cannot be guessed, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def create(
    connection: Connection,
    role: KeyRole,
    owner: int | None,
    label: str,
    *,
    kind: KeyKind = KeyKind.API,
    life: timedelta | None = None,
    parent: UUID | None = None,
) -> tuple[UUID, str]:
    """Returns the key's id, and its secret, which cannot be had again."""
    secret = f"ndr_{secrets.token_hex(32)}"
    sql = """
        DELETE FROM keys WHERE expires_at < now() - :kept;
        INSERT INTO keys (digest, kind, role, owner_id, label, expires_at, parent_id)
        VALUES (:digest, :kind, :role, :owner, :label, now() + CAST(:life AS interval), :parent) RETURNING id
    """
    values = {"kind": kind, "role": role, "owner": owner, "label": label, "life": life, "parent": parent}
    return run(connection, sql, digest=_digest(secret), kept=SESSION_LIFE, **values).scalar_one(), secret


def open_session(connection: Connection, key: Key) -> str:
    """A secret for a cookie. Revoking the key ends the session."""
    return create(
        connection, key.role, key.owner_id, key.label, kind=KeyKind.SESSION, life=SESSION_LIFE, parent=key.id
    )[1]


def link(connection: Connection, owner: int | None) -> str:
    """The path and query of a URL that signs in as an owner, or as the operator."""
    role = KeyRole.OPERATOR if owner is None else KeyRole.OWNER
    _, secret = create(connection, role, owner, "", kind=KeyKind.LINK, life=LINK_LIFE)
    return f"/signin?link={secret}"


def check(connection: Connection, secret: str, kind: KeyKind) -> Key | None:
    """The live key of this kind with this secret. Its use is noted, to the minute."""
    sql = f"""
        WITH found AS ({_KEYS} WHERE digest = :digest AND kind = :kind AND coalesce(expires_at, 'infinity') > now()),
        used AS (
            UPDATE keys SET used_at = now() FROM found
            WHERE keys.id = found.id AND coalesce(keys.used_at, '-infinity') < now() - interval '1 minute'
        )
        TABLE found
    """
    row = run(connection, sql, digest=_digest(secret.strip()), kind=kind).one_or_none()
    return Key(**row._asdict()) if row else None


def listed(connection: Connection, owner: int | None) -> list[Key]:
    """The keys of an owner, or all. A link is listed while it works, or a session that it opened does."""
    sql = f"""
        {_KEYS} WHERE kind <> 'session' AND (CAST(:owner AS bigint) IS NULL OR owner_id = :owner) AND (
            coalesce(expires_at, 'infinity') > now()
            OR EXISTS (SELECT FROM keys WHERE parent_id = k.id AND expires_at > now())
        )
        ORDER BY k.created_at
    """
    return [Key(**row._asdict()) for row in run(connection, sql, owner=owner)]


def revoke(connection: Connection, id: UUID) -> None:
    run(connection, "DELETE FROM keys WHERE id = :id", id=id)


def revoke_all(connection: Connection, owner: int) -> None:
    run(connection, "DELETE FROM keys WHERE owner_id = :owner", owner=owner)
