"""The made-up study, with probabilities that give its votes at step 0."""

from dataclasses import replace

import numpy as np

from napari_pe.consensus.mask import Mask
from napari_pe.consensus.probabilities import ProbabilityMap
from tests.studies import LEFT, UNSEEN

SEED, EXTEND = 2.75, -1.0
FOUND_AT, LOST_AT = -2, 1
"""The steps at which all members find UNSEEN, and at which all lose LEFT."""


def with_probabilities(made_up):
    maps = {}
    for member in made_up.votes.members:
        logits = np.where(made_up.votes.of(member), 7, -20).astype(np.float32)
        logits[UNSEEN], logits[LEFT] = 2, np.minimum(logits[LEFT], 3)
        kept = logits > -20
        maps[member] = ProbabilityMap.from_logits(Mask.from_dense(kept), logits[kept], SEED, EXTEND)
    return replace(made_up, votes=made_up.votes.with_probabilities(maps))
