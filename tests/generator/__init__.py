"""Seeded random programs, run fused, unfused and in the interpreter. `python tests/generator --help` says how."""
