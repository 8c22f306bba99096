"""PostgreSQL, the only truth. Every query of the service lives in this package, under a name."""
