"""The metadata that all tables share, and the kinds of column that recur."""

from enum import StrEnum
from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
        "ix": "%(table_name)s_%(column_0_N_name)s_idx",
        "ck": "%(table_name)s_%(constraint_name)s_check",
    }
)


def required(name: str, kind: Any, default: str | None = None, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=sa.text(default) if default else None, **options)


def identity() -> sa.Column[int]:
    return sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True)


def reference(name: str, table: str, kind: Any = sa.BigInteger, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, sa.ForeignKey(f"{table}.id"), nullable=False, **options)


def moment(name: str) -> sa.Column[Any]:
    return required(name, sa.DateTime(timezone=True), "now()")


def one_of(name: str, values: type[StrEnum], default: StrEnum | None = None) -> tuple[Any, ...]:
    listed = ", ".join(f"'{value}'" for value in values)
    return required(name, sa.Text, default and f"'{default}'"), sa.CheckConstraint(f"{name} IN ({listed})", name=name)


def picture() -> tuple[sa.Column[Any], ...]:
    return (
        required("sha256", sa.Text),
        sa.Column("width", sa.Integer),
        sa.Column("height", sa.Integer),
        sa.Column("problem", sa.Text),
    )
