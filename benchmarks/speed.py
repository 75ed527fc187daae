"""The table of docs/performance.md. On a machine without a screen, start it with xvfb-run.

Usage: python benchmarks/speed.py [PART ...] [--full-size FOLDER]

The parts are inference, reading, evaluation, batches and viewer. The full-size networks take a
minute to build, and FOLDER keeps them for the next run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PARTS = ("inference", "reading", "evaluation", "batches", "viewer")
parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("parts", nargs="*", default=PARTS)
parser.add_argument("--full-size", default="")
arguments = parser.parse_args()

print("| What | On | Ours | Theirs | Ratio |\n| --- | --- | --- | --- | --- |", flush=True)
for part in arguments.parts:  # Each has its own process, as torch and Qt must not share one.
    with tempfile.TemporaryDirectory() as scratch:
        script = Path(__file__).with_name(f"{part}.py")
        command = [sys.executable, script, scratch, arguments.full_size]
        subprocess.run(command, check=True, env=os.environ | {"NAPARI_PE_REVIEWS": scratch})
