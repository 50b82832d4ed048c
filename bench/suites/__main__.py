"""Runs one suite and prints its rows: python -m suites NAME [CASE]."""

import argparse
import dataclasses
import importlib
import json

from suites import harness

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("case", nargs="?", default="")
    parser.add_argument("--json", type=argparse.FileType("w"), help="also write the rows here, one a line")
    arguments = parser.parse_args()
    harness.only = arguments.case
    for row in importlib.import_module(f"suites.{arguments.name}").run():
        figures = f"{row.ours:.3g} {row.unit} against {row.theirs:.3g} ({row.peer})"
        print(f"{row.job}, {row.case}: {figures}: {row.ratio:.2f}x, target {row.target}", flush=True)
        if arguments.json:
            print(json.dumps(dataclasses.asdict(row)), file=arguments.json, flush=True)
