"""What a reader should know about a scan, as values that cannot hold a name or a path."""

from dataclasses import dataclass
from enum import Enum


class NoteKind(Enum):
    """Each kind's wording, with a place for each of its numbers."""

    SYNTHETIC = "Synthetic phantom, not a patient."
    PLANTED = "Synthetic: a made-up clot was planted in this copy. It cannot be signed or sent."
    DUPLICATE_SLICES = "Duplicate slices were ignored: {:.0f}."
    UNEVEN_SLICES = "Slices {:.2f} to {:.2f} mm apart were evened out."
    TILTED = "Tilted slices were resampled to an upright grid."
    OBLIQUE = "Oblique axes were resampled to an upright grid."
    DEFAULT_GEOMETRY = "The header has 1 mm voxels at the origin. If unset, millilitres are wrong."
    FORMS_DIFFER = "The header's sform disagrees with its qform or pixdim. The sform was used."
    UNUSABLE_TRUTH = (
        "No ground truth: the mask that lies with this scan is damaged or does not fit it. "
        "Give it as the truth to see why."
    )
    IN_TRAINING_SET = (
        "The model was trained on this scan, so it does better here than it will on others."
    )
    # Why a scan is unsuitable for the models. Each completes a sentence.
    MR = "it is MR, not CT"
    NOT_CT = "its modality is not CT"
    NOT_HU = "its values run from {:.0f} to {:.0f}, so they are not HU of a chest"
    OTHER_SCALE = "it has {term}, so it is an iodine map or the like, and not plain HU"
    TINY_VOXELS = "its spacing is {:.2g} x {:.2g} x {:.2g} mm, which is too small for a chest"


@dataclass(frozen=True)
class Note:
    """A remark on a scan. `str(note)` words it, and is safe in an anonymous report."""

    kind: NoteKind
    numbers: tuple[float, ...] = ()
    term: str = ""
    """One of a fixed list of technical terms, and never a file's own text."""

    def __str__(self) -> str:
        return self.kind.value.format(*map(float, self.numbers), term=self.term)
