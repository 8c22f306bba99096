"""From pending jobs to matches: the dispatcher, the Celery workers and their local index."""
