"""The project's exceptions. Each message is one line, and says how to mend the fault."""


class NdrError(Exception):
    """A fault that the user can act on."""


class UnreadablePicture(NdrError):
    """The bytes are not a picture that ndr reads, or are past a limit."""
