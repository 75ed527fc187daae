"""One model's search of one scan, slab by slab. Viewer, command line, API and training share it."""

import time
from collections import defaultdict, deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np
from numpy.typing import NDArray

from napari_pe.anatomy.maps import Anatomy, Grid
from napari_pe.base.errors import InputError
from napari_pe.base.workers import Submit, outcome
from napari_pe.consensus.flags import PENDING, Flags
from napari_pe.consensus.votes import Votes
from napari_pe.imaging.geometry import Box, Shape, Triple
from napari_pe.imaging.landmark import find_landmark
from napari_pe.imaging.outline import Outline
from napari_pe.imaging.scan import Scan
from napari_pe.imaging.suitability import why_unsuitable
from napari_pe.imaging.thorax import Thorax, find_thorax
from napari_pe.segmentation.hysteresis import Hysteresis
from napari_pe.segmentation.marking import Marks
from napari_pe.segmentation.model import Model
from napari_pe.segmentation.runtimes import find_anatomy, mark_slab
from napari_pe.segmentation.runtimes.devices import Device
from napari_pe.segmentation.slabs import Slab, anchor_of
from napari_pe.segmentation.tiling import Tiling

_MOST_PLANES = {False: 24, True: 48}
"""In one slab, on a CPU and on a GPU. The first slabs are thinner, for an early overlay."""
_SLABS_IN_FLIGHT = 2


@dataclass(frozen=True)
class Progress:
    """The votes so far, the share of the search that each member has done, and this run's state.

    `anatomy` comes before any vote, from a model that has one.
    """

    votes: Votes
    searched: dict[str, float]
    share: float
    seconds_left: float | None
    anatomy: Anatomy | None = None


def searchable_box(scan: Scan, anyway: bool = False) -> Box:
    """Return the thorax, refusing a scan on which an empty result would mislead."""
    if not anyway and (reason := why_unsuitable(scan)):
        raise InputError(
            f"{scan.name}: the models need a chest CT angiogram, but {reason}. "
            "To run them all the same, use --anyway, or Run anyway in the viewer."
        )
    z, y, x = (slice(0, size) for size in scan.geometry.shape)
    return scan.thorax.box if scan.thorax else (z, y, x)


class Search:
    """Remembers what each member has searched, so that no run repeats work.

    If the model has screening, its members run only on what its screen flags, unless `everywhere`.
    """

    def __init__(
        self,
        hu: NDArray[np.int16],
        spacing: Triple,
        box: Box,
        model: Model,
        everywhere: bool = False,
    ):
        self.box = box
        self.everywhere = everywhere or not model.card.screening
        self.flags: Flags | None = None
        """What the screen has flagged so far, even if the members ran everywhere."""
        self.anatomy: Anatomy | None = None
        self.thorax: Thorax | None = None
        """If given, only its outline is searched in each slice of the box."""
        self.seconds: dict[str, float] = defaultdict(float)
        self._hu, self._spacing, self._model = hu, spacing, model
        depth, height, width = hu.shape
        self.votes = Votes.empty(model.card.selectable, (depth, height, width))
        self._hysteresis = {
            m: Hysteresis((depth, height, width), box[0]) for m in self.votes.members
        }

    @classmethod
    def of(
        cls,
        scan: Scan,
        model: Model,
        finished: Votes | None = None,
        anyway: bool = False,
        anatomy: Anatomy | None = None,
        everywhere: bool = False,
    ) -> "Search":
        """Begin a search, in which the members of `finished` have nothing left to do.

        `anatomy` is what this model found in this scan before, if that was kept. Members that
        finished a search of the other kind, screened or everywhere, start again.
        """
        spacing, box, thorax = scan.geometry.spacing, searchable_box(scan, anyway), scan.thorax
        # An older model gives what it gave only if the thorax is still sampled from the corner.
        if not model.card.anchored and (from_corner := find_thorax(scan.hu, spacing, (0, 0, 0))):
            box, thorax = from_corner.box, from_corner
        search = cls(scan.hu, spacing, box, model, everywhere)
        search.anatomy, search.thorax = anatomy, thorax
        if finished and (finished.screened is None) == search.everywhere:
            search.votes, search.flags = finished.among(model.card.selectable), finished.screened
            for member in finished.members:
                search._hysteresis[member].pending[:] = False
        return search

    def run(
        self,
        members: Sequence[str],
        submit: Submit,
        device: Device,
        *,
        near: int = 0,
        threads: int | None = None,
    ) -> Generator[Progress, None, None]:
        """Search what `members` have not, outwards from slice `near`. Stop iterating to cancel."""
        if self._model.card.anatomy and self.anatomy is None:
            yield Progress(self.votes, self._searched(), 0, None)
            grid = Grid(self.box, self._spacing, self.votes.voxels.shape, self._landmark())
            hu = grid.coarsen(self._hu)
            self.anatomy = outcome(
                submit(find_anatomy, self._model, device.kind, grid, hu, threads)
            )
        todo = self._plan(members, _MOST_PLANES[device.is_gpu], near)
        outline = self._outline() if todo else None
        if todo:
            self._lay_tiles()

        def start(z: slice, who: list[str]) -> Future[Marks]:
            slab = self._cut(z, outline)
            screened = self._known_flags(slab), self.everywhere
            return submit(mark_slab, self._model, device.kind, who, slab, threads, *screened)

        started = ((z, start(z, who)) for z, who in todo)
        in_flight = deque(islice(started, _SLABS_IN_FLIGHT))
        work = np.cumsum([(z.stop - z.start) * len(who) for z, who in todo])
        yield Progress(self.votes, self._searched(), float(not todo), None, self.anatomy)
        warm_at = 0.0
        for done in work:
            z, future = in_flight.popleft()
            marks = outcome(future)
            in_flight.extend(islice(started, 1))
            self._add(z, marks)
            # The first slab also starts the worker, so the pace is taken from the later ones.
            if done == work[0]:
                warm_at, left = time.monotonic(), None
            else:
                left = (time.monotonic() - warm_at) * (work[-1] - done) / (done - work[0])
            yield Progress(self.votes, self._searched(), float(done / work[-1]), left, self.anatomy)

    def _landmark(self) -> Shape | None:
        if not self._model.card.anchored:
            return None
        return self.thorax.landmark if self.thorax else find_landmark(self._hu, self._spacing)

    def _add(self, z: slice, marks: Marks) -> None:
        for network, seconds in marks.seconds.items():
            self.seconds[network] += seconds
        if self.flags and marks.flags:
            self._set_flags(self.flags.updated(marks.flags))
        new = marks.members.items()
        self.votes = self.votes.adding((m, self._hysteresis[m].add(z, own)) for m, own in new)
        for member in marks.members:
            if kept := self._hysteresis[member].take_probabilities(len(self.votes.members)):
                self.votes = self.votes.with_probabilities({member: kept})

    def _lay_tiles(self) -> None:
        """Start the flags afresh, unless those of an earlier run lie on this run's tiles."""
        if screening := self._model.card.screening:
            pending = Tiling(self._cut(self.box[0], None), screening).pending()
            self._set_flags(self.flags if self.flags and self.flags.holds(pending) else pending)

    def _set_flags(self, flags: Flags) -> None:
        self.flags = flags
        self.votes = replace(self.votes, screened=None if self.everywhere else flags)

    def _known_flags(self, slab: Slab) -> Flags | None:
        if self.flags is None or (screening := self._model.card.screening) is None:
            return None
        flags = self.flags.of(Tiling(slab, screening).pending())
        return None if (flags.tiles == PENDING).any() else flags

    def _plan(self, members: Sequence[str], size: int, near: int) -> list[tuple[slice, list[str]]]:
        """Cut the search into slabs that end on planes, so that two share at most one."""
        depth, encoding = self.box[0], self._model.card.encoding
        step = encoding.slices_per_plane(self._spacing)
        near = min(max(near, depth.start), depth.stop - 1)
        edges, reach, planes = {depth.start, depth.stop}, 0, 1
        middle = near + (anchor_of(encoding, self.anatomy)[0] - near) % step + 1
        while reach < depth.stop - depth.start + step:
            edges |= {middle + reach, middle - step - reach}
            reach, planes = reach + step * min(3 * planes, size), min(3 * planes, size)
        slabs = [
            slice(*ends)
            for ends in pairwise(sorted(z for z in edges if depth.start <= z <= depth.stop))
        ]
        slabs.sort(key=lambda z: max(z.start - near, near - z.stop + 1))
        waiting = [(z, [m for m in members if self._hysteresis[m].pending[z].any()]) for z in slabs]
        return [(z, who) for z, who in waiting if who]

    def _outline(self) -> Outline | None:
        if self.thorax is None:
            return None
        return self.thorax.outline(self._spacing, self.anatomy.outline() if self.anatomy else None)

    def _cut(self, z: slice, outline: Outline | None) -> Slab:
        card, box = self._model.card, (z, *self.box[1:])
        networks = card.encoding, card.stride
        return Slab.cut(
            self._hu, self._spacing, box, *networks, self.anatomy, outline, card.screening
        )

    def _searched(self) -> dict[str, float]:
        return {m: 1 - float(g.pending[self.box[0]].mean()) for m, g in self._hysteresis.items()}
