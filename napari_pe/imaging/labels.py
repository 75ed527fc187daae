"""What a label of clot looks like, whether a file or a network gave it."""

import re

CLOT_NAME = re.compile(r"clot|embol|thromb|filling.defect|(?<![a-z])p[et]e?(?![a-z])", re.I)
FULLEST_MASK = 0.1
"""The largest share of a scan that clot can fill."""
