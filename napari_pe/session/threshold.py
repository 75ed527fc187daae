"""The members' threshold, and the heat map of their probabilities."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from napari_pe.consensus.heat import Heat
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.probabilities import ProbabilityMap
from napari_pe.consensus.thresholds import VoteByThreshold

if TYPE_CHECKING:
    from napari_pe.session.session import Session

SHADES = 10
_FAINTEST = 0.04
"""Of a heat map's scale. Anything less is left clear, or a halo would hide the CT."""


@dataclass(frozen=True)
class HeatMap:
    """Which of `Heat`'s figures to show: of all the voters, or else of one `member`."""

    figure: Literal["mean", "highest", "spread"]
    member: str | None = None

    @property
    def top(self) -> float:
        """The highest value that the figure can have."""
        return 0.5 if self.figure == "spread" else 1.0


@dataclass(frozen=True, eq=False)
class ShadedHeat:
    """A heat map's voxels, each with its value and its shade from 1 to SHADES, or 0 for clear."""

    heat_map: HeatMap
    maps: tuple[ProbabilityMap, ...]
    voxels: Mask
    values: NDArray[np.float32]
    shades: NDArray[np.uint8]


class Threshold:
    """While the controls are open, every step's vote is worked out ahead, in the background."""

    def __init__(self, session: "Session"):
        self._session = session
        self.task = session.tasks.new(session.report, lambda: None)
        self.heat_map: HeatMap | None = None
        self._opened = False
        self._prepared: VoteByThreshold | None = None
        self._shaded: ShadedHeat | None = None
        session.changed.connect(self._prepare)

    @property
    def controls_open(self) -> bool:
        """Whether the user has asked for them. A moved threshold is never out of sight."""
        study = self._session.study
        return self._opened or bool(study and study.threshold_step)

    def open_controls(self, opened: bool) -> None:
        """Open the controls, or close them with the heat map and go back to step 0."""
        if not opened:
            self.heat_map = None
            self.choose(0)
        self._opened = opened
        self._session.changed.emit()

    def choose(self, step: int) -> None:
        """Move the threshold. A step that the votes do not allow is ignored."""
        study = self._session.study
        if study and step != study.chosen_step and step in study.threshold_steps:
            self._opened = True  # Or they would close under the mouse at step 0.
            study.choose_threshold(step)

    def show_heat(self, heat_map: HeatMap | None) -> None:
        """Show a heat map, or none."""
        self.heat_map = heat_map
        self._session.changed.emit()

    @property
    def shaded(self) -> ShadedHeat | None:
        """The heat map that is shown, if the votes that can be seen have its probabilities."""
        study, wanted = self._session.study, self.heat_map
        members = [wanted.member] if wanted and wanted.member else study.voters if study else ()
        maps = tuple(study.votes.probabilities_of(members)) if study else ()
        if wanted is None or not maps:
            self._shaded = None
        elif not self._shaded or (self._shaded.heat_map, self._shaded.maps) != (wanted, maps):
            heat = Heat(maps)
            values = getattr(heat, wanted.figure)
            share = np.minimum(values / wanted.top, 1)
            shades = (np.ceil(SHADES * share) * (share >= _FAINTEST)).astype(np.uint8)
            self._shaded = ShadedHeat(wanted, maps, heat.voxels, values, shades)
        return self._shaded

    def value_at(self, voxel: tuple[int, int, int]) -> float | None:
        """Return the heat map's value at a voxel, if one is shown."""
        if (shaded := self.shaded) is None:
            return None
        shape = shaded.voxels.shape
        asked = Mask(shape, np.array([np.ravel_multi_index(voxel, shape)], np.int64))
        return float(asked.take(shaded.voxels, shaded.values)[0])

    def _prepare(self) -> None:
        study = self._session.study
        votes = study.by_threshold if study and self.controls_open else None
        if votes is not self._prepared:
            self._prepared = votes
            self.task.cancel()
            if study and votes and len(study.threshold_steps) > 1:
                steps = sorted(study.threshold_steps, key=lambda s: abs(s - study.threshold_step))
                self.task.stream(partial(map, votes.at, steps), lambda _: None)
