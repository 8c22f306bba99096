"""Keeps a long-running process as small as its steady work needs."""

import ctypes

# Only glibc has it, and only glibc needs it.
_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None)


def give_back_freed() -> None:
    """A search or a merge uses arrays in step with its index. Once freed, they would stay in the process's heap."""
    if _TRIM:
        _TRIM(0)
