"""Running an outside network on a scan. This happens in a worker, which imports the libraries."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from napari_pe.base.errors import ActionError, FileError, PEError
from napari_pe.consensus.votes import Votes
from napari_pe.imaging.geometry import Geometry
from napari_pe.imaging.labels import FULLEST_MASK
from napari_pe.imaging.resampling import Floats
from napari_pe.segmentation.voters.axes import turned
from napari_pe.segmentation.voters.card import NetworkCard
from napari_pe.segmentation.voters.network import OutsideNetwork
from napari_pe.segmentation.voters.windows import probabilities

_LONGEST_CAUSE = 300


@dataclass(frozen=True, eq=False)
class NetworkRun:
    """One network's run on one scan. `identity` is what its files were when it was asked for."""

    name: str
    network: OutsideNetwork
    identity: str
    labels: Collection[int] | None
    hu: NDArray[np.int16]
    frame: Geometry
    file_axes: str
    device: str

    def votes(self) -> Votes:
        """Return the network's mask and probabilities, as the votes of one member."""
        try:
            with warnings.catch_warnings(action="ignore"):
                found, threshold = self._probabilities()
        except (PEError, OSError, MemoryError):
            raise
        except Exception as error:  # The libraries share no base class for a damaged network.
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:_LONGEST_CAUSE]
            raise _Damaged(self.network.path, cause) from error
        if self.network.identity() != self.identity:
            raise FileError(self.network.path, "its files have changed since the run began.")
        if np.isnan(found.max()):
            raise ActionError("Its output is not a number, so its weights are damaged.")
        if (share := np.count_nonzero(found > threshold) / found.size) > FULLEST_MASK:
            raise ActionError(
                f"It marks {share:.0%} of the scan, which cannot be clot. "
                "Check that its input and its output for clot are described rightly."
            )
        return Votes.from_probabilities(self.name, found, threshold)

    def _probabilities(self) -> tuple[Floats, float]:
        network, device = self.network, "cpu" if self.device == "reference" else self.device
        if network.kind == "nnU-Net":
            if not find_spec("nnunetv2"):
                raise ActionError(
                    'nnU-Net is not installed. In the project\'s folder: pip install ".[nnunet]"'
                )
            from napari_pe.segmentation.voters.nnunet import nnunet_probabilities

            scan = self.hu, self.frame, self.file_axes
            return nnunet_probabilities(network, *scan, self.labels, device), 0.5
        network.check_card()
        card = NetworkCard.load(network.card)
        if self.labels:
            raise ActionError("It has no labels. Its card's clot_channel says which is clot.")
        if network.kind == "ONNX graph":
            from napari_pe.segmentation.voters.onnx_graph import graph_function, whole_graph

            forward = graph_function(whole_graph(network.path))
        else:
            from napari_pe.segmentation.voters.smp_model import smp_function

            forward = smp_function(network, card, device)
        grid = turned(self.frame, card.axes)
        found = probabilities(grid.restore(self.hu), grid.spacing, card, forward)
        return grid.reorient(found), card.threshold


class _Damaged(FileError):
    """The library's own words may quote a path, so they are left out where names are hidden."""

    _PROBLEM = "this network is damaged, or does not fit its card"

    def __str__(self) -> str:
        return f"{self.subject}: {self._PROBLEM} ({self.problem})."

    @property
    def anonymous(self) -> str:
        return f"[name hidden]: {self._PROBLEM}."
