"""Runs one suite and prints its rows: python -m suites NAME [CASE]."""

import importlib
import sys

from suites import harness

if __name__ == "__main__":
    harness.only = "".join(sys.argv[2:])
    for row in importlib.import_module(f"suites.{sys.argv[1]}").run():
        figures = f"{row.ours:.3g} {row.unit} against {row.theirs:.3g} ({row.peer})"
        print(f"{row.job}, {row.case}: {figures}: {row.ratio:.2f}x, target {row.target}", flush=True)
