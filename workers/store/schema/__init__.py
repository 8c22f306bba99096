"""The declared schema. A test proves that the revisions in migrations/ produce it."""

from workers.store.schema.columns import metadata
from workers.store.schema.crawl import ImageState
from workers.store.schema.matching import JobKind
from workers.store.schema.rights import WorkState

__all__ = ["REVISION", "ImageState", "JobKind", "WorkState", "metadata"]

# The newest revision, known here so that a command can check the database without loading Alembic.
REVISION = "0004"
