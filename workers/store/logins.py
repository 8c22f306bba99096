"""Read-only PostgreSQL logins for the schema `reporting`. Its views show a role what its row in `logins` grants."""

from dataclasses import dataclass
from datetime import datetime

from psycopg2.extensions import encrypt_password
from sqlalchemy import Connection

from ndr_core.errors import NdrError
from workers.store.database import run

# Enough for a Grafana, and few enough to leave the service its connections.
MAX_CONNECTIONS = 10

# Every role may call these. With the first a reader could take the ledger's lock, and with the others fill the disk.
_CLOSE_FUNCTIONS = """
    DO $$ DECLARE function regprocedure; BEGIN
        FOR function IN
            SELECT oid FROM pg_proc
            WHERE pronamespace = CAST('pg_catalog' AS regnamespace) AND pg_has_role(proowner, 'USAGE')
              AND proname ~ '^(pg_(try_)?advisory_(xact_)?lock|lo_creat|lo_from_bytea|pg_logical_emit_message)'
        LOOP
            EXECUTE format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC', function);
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO pg_database_owner', function);
        END LOOP;
        EXECUTE format('REVOKE TEMPORARY ON DATABASE %I FROM PUBLIC', current_database());
    END $$
"""


@dataclass(frozen=True, kw_only=True)
class Login:
    name: str
    owner: str | None
    created_at: datetime


def _has_role(connection: Connection, name: str) -> bool:
    return bool(run(connection, "SELECT 1 FROM pg_roles WHERE rolname = :name", name=name).scalar())


def _quoted(connection: Connection, name: str) -> str:
    return connection.dialect.identifier_preparer.quote_identifier(name)


def create(connection: Connection, name: str, password: str, owner: int | None) -> None:
    """Create a login, or give one that was created here a new password. `name` is of letters, digits and _."""
    if not run(connection, "SELECT rolsuper OR rolcreaterole FROM pg_roles WHERE rolname = current_user").scalar():
        raise NdrError("ndr's database user may not create logins: have an administrator give it CREATEROLE.")
    known = run(connection, "SELECT owner_id FROM logins WHERE name = :name", name=name).one_or_none()
    if (exists := _has_role(connection, name)) and not known:
        raise NdrError(f"PostgreSQL has a role called {name} already: choose another --name.")
    if known and known.owner_id != owner:
        raise NdrError(f"The login {name} reads other owners: delete it first, or choose another --name.")
    role = _quoted(connection, name)
    sql = f"""
        {"ALTER" if exists else "CREATE"} ROLE {role} LOGIN CONNECTION LIMIT {MAX_CONNECTIONS} PASSWORD :verifier;
        ALTER ROLE {role} SET default_transaction_read_only = on;
        ALTER ROLE {role} SET search_path = reporting;
        ALTER ROLE {role} SET statement_timeout = '5min';
        ALTER ROLE {role} SET idle_in_transaction_session_timeout = '5min';
        GRANT USAGE ON SCHEMA reporting TO {role};
        GRANT SELECT ON ALL TABLES IN SCHEMA reporting TO {role};
        INSERT INTO logins (name, owner_id) VALUES (:name, :owner) ON CONFLICT DO NOTHING
    """
    verifier = encrypt_password(password, name, connection.connection.driver_connection, "scram-sha-256")
    run(connection, sql, verifier=verifier, name=name, owner=owner)
    run(connection, _CLOSE_FUNCTIONS)


def listed(connection: Connection, owner: int | None = None) -> list[Login]:
    sql = """
        SELECT l.name, o.name AS owner, l.created_at FROM logins l LEFT JOIN owners o ON o.id = l.owner_id
        WHERE CAST(:owner AS bigint) IS NULL OR o.id = :owner ORDER BY l.created_at
    """
    return [Login(**row._asdict()) for row in run(connection, sql, owner=owner)]


def delete(connection: Connection, name: str) -> bool:
    """Its open sessions can read nothing more."""
    if not run(connection, "DELETE FROM logins WHERE name = :name", name=name).rowcount:
        return False
    if _has_role(connection, name):
        role = _quoted(connection, name)
        sql = f"""
            REVOKE ALL ON ALL TABLES IN SCHEMA reporting FROM {role};
            REVOKE ALL ON SCHEMA reporting FROM {role};
            DROP ROLE {role}
        """
        run(connection, sql)
    return True


def tcp_address(connection: Connection) -> tuple[str, int] | None:
    """Where the server listens for TCP, if it does."""
    host, port = run(connection, "SELECT current_setting('listen_addresses'), current_setting('port')").one()
    return (host, int(port)) if host else None
