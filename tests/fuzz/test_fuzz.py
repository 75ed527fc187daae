"""Damaged inputs end in right values or a clear refusal, quickly and in little memory.

`NAPARI_PE_FUZZ=5000` tries that many cases of each target. The seeds are 0, 1, 2 and so on.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import pytest

from napari_pe import PEError
from tests.commands import ROOT
from tests.fuzz import targets

CASES = int(os.environ.get("NAPARI_PE_FUZZ", "120"))
TARGETS = (
    *("dicom_attributes", "dicom_bytes", "nifti_masks", "slicer_masks", "seg_masks"),
    *("metaimage_masks", "rtstruct_masks", "tables", "model_cards", "tabular_cards", "reviews"),
)
SECONDS_A_CASE, SPARE_BYTES = 5, 10**9


def cap_memory():
    import resource

    import psutil

    most = psutil.Process().memory_info().vms + SPARE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (most, resource.getrlimit(resource.RLIMIT_AS)[1]))


def fuzz(name):
    """Return how many of a target's cases were read and refused, and each fault with its seed."""
    counts, faults = {"read": 0, "refused": 0}, []
    with tempfile.TemporaryDirectory() as folder:
        case = getattr(targets, name)(Path(folder))
        if sys.platform == "linux":
            cap_memory()
        for seed in range(CASES):
            started = time.process_time()
            try:
                with warnings.catch_warnings(action="error"):
                    case(random.Random(seed))
                counts["read"] += 1
            except PEError:
                counts["refused"] += 1
            except Exception:
                faults.append(f"seed {seed}: {traceback.format_exc(-2)}")
            if time.process_time() - started > SECONDS_A_CASE:
                faults.append(f"seed {seed}: too slow")
    return counts, faults


@pytest.fixture(scope="module")
def outcomes():
    """The cap on memory, and a crash of a library, stay in a process of their own."""
    command = [sys.executable, "-m", "tests.fuzz.test_fuzz", *TARGETS]
    done = subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, timeout=300 + 5 * CASES
    )
    assert done.returncode == 0, done.stderr
    return dict(map(json.loads, done.stdout.splitlines()))


@pytest.mark.parametrize("name", TARGETS)
def test_damage_ends_in_right_values_or_a_refusal(outcomes, name):
    counts, faults = outcomes[name]
    assert not faults, "\n".join(faults)
    assert min(counts.values()) > 0, counts


if __name__ == "__main__":
    for target in sys.argv[1:]:
        print(json.dumps([target, fuzz(target)]), flush=True)
