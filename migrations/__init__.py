"""Alembic revisions of the schema, installed as `ndr_migrations`."""
