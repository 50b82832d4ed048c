"""The Python benchmarks: one module a subject, each with a `run` that yields rows."""
