"""Every method that `ndr evaluate` measures, behind the interface in interface.py. See docs/methods.md."""
