"""People's verdicts and notes."""

from collections.abc import Sequence
from uuid import UUID

from sqlalchemy import Connection

from workers.store import ledger
from workers.store.database import run
from workers.store.schema.rights import AlertState


def review(
    connection: Connection,
    ids: Sequence[UUID],
    state: AlertState | None,
    note: str | None,
    actor: str,
    only_from: Sequence[AlertState] = (),
) -> int:
    """Give alerts a state, a note or both. Returns how many got either. Keep `ids` few: this takes the ledger's lock.

    The time of a review is never before the alert's latest sighting, so that a replay cannot reopen it even if the
    crawler's clock runs ahead.
    """
    ledger.lock(connection)
    sql = """
        WITH chosen AS (
            SELECT id FROM alerts WHERE id = ANY (:ids) AND array_position(:only_from, state) IS NOT NULL
        ), changed AS (
            UPDATE alerts a SET state = :state, rule_id = NULL, reviewed_at = greatest(clock_timestamp(), (
                SELECT max(last_seen) FROM matches m JOIN sightings s USING (image_id)
                WHERE m.id = a.match_id AND s.url_key = a.url_key AND :state = 'resolved'
            ))
            FROM chosen WHERE a.id = chosen.id AND :state IS NOT NULL AND (a.state <> :state OR a.rule_id IS NOT NULL)
            RETURNING a.id, a.state
        )
        INSERT INTO history (alert_id, state, note, actor)
        SELECT id, state, :note, :actor FROM chosen LEFT JOIN changed USING (id)
        WHERE state IS NOT NULL OR :note IS NOT NULL
    """
    states = list(only_from or AlertState)
    return run(connection, sql, ids=list(ids), state=state, note=note or None, actor=actor, only_from=states).rowcount
