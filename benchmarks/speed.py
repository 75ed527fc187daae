"""The table of docs/performance.md. On a machine without a screen, start it with xvfb-run.

Usage: python benchmarks/speed.py [inference] [reading] [evaluation] [viewer] [--paper MODEL]

MODEL is one that the `paper` recipe made, however briefly. Without it, its rows are left out.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PARTS = ("inference", "reading", "evaluation", "viewer")
parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("parts", nargs="*", default=PARTS)
parser.add_argument("--paper", default="")
arguments = parser.parse_args()

print("| What | On | Ours | Theirs | Ratio |\n| --- | --- | --- | --- | --- |", flush=True)
for part in arguments.parts:  # Each has its own process, as torch and Qt must not share one.
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, Path(__file__).with_name(f"{part}.py"), scratch, arguments.paper]
        subprocess.run(command, check=True, env=os.environ | {"NAPARI_PE_REVIEWS": scratch})
