"""How far the bridges had read, as of this database's state.

Kafka keeps the same numbers. After a restore or a failover its own are ahead, and what lies between is read again.
"""

from collections.abc import Mapping

from sqlalchemy import Connection

from workers.store.database import NO_FLUSH, run


def exist(connection: Connection) -> bool:
    """Whether a bridge has ever read for this database."""
    return bool(run(connection, "SELECT EXISTS (SELECT FROM offsets)").scalar())


def saved(connection: Connection, group: str, topic: str) -> dict[int, int]:
    """The next offset to read, for each partition."""
    sql = "SELECT partition, next_offset FROM offsets WHERE consumer_group = :group AND topic = :topic"
    return {row.partition: row.next_offset for row in run(connection, sql, group=group, topic=topic)}


def save(connection: Connection, group: str, topic: str, offsets: Mapping[int, int]) -> None:
    """A crash may forget this, which only causes a replay."""
    sql = f"""
        {NO_FLUSH}
        INSERT INTO offsets SELECT :group, :topic, * FROM unnest(:partitions, :offsets) ORDER BY 3
        ON CONFLICT (consumer_group, topic, partition) DO UPDATE SET next_offset = excluded.next_offset
    """
    run(connection, sql, group=group, topic=topic, partitions=list(offsets), offsets=list(offsets.values()))
