"""The modules of contrib/compare."""
