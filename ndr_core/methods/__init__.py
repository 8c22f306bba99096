"""The methods that `ndr evaluate` measures."""
