"""The calipers in the views: the reader's own, and the trunk's as the anatomy proposes it."""

from typing import TYPE_CHECKING

import numpy as np

from napari_pe.anatomy.maps import Anatomy
from napari_pe.anatomy.measures import measure_trunk
from napari_pe.imaging.geometry import Geometry
from napari_pe.review.record import Caliper

if TYPE_CHECKING:
    from napari_pe.session.session import Session


class Calipers:
    """The proposed one is in no record until the reader keeps it, or drags one of its ends."""

    def __init__(self, session: "Session"):
        self._session = session
        self._trunk: tuple[Anatomy, Caliper | None] | None = None

    @property
    def proposed(self) -> Caliper | None:
        """The pulmonary trunk's, until the reader has one of their own or has signed."""
        review = self._session.review
        if review is None or (anatomy := review.study.anatomy) is None:
            self._trunk = None
            return None
        if self._trunk is None or self._trunk[0] is not anatomy:
            self._trunk = anatomy, _trunk_caliper(anatomy, review.study.scan.geometry)
        return None if review.record.signed or review.record.caliper("trunk") else self._trunk[1]

    @property
    def listed(self) -> list[Caliper]:
        """The record's, and then the proposed one."""
        review = self._session.review
        return [*filter(None, (*review.record.calipers, self.proposed))] if review else []

    def go_to(self, caliper: Caliper) -> None:
        """Centre the views on a caliper, and show its plane in the main view."""
        if study := self._session.study:
            view, level = self._session.view, np.isclose(caliper.start, caliper.end)
            view.set_3d(False)
            if level.any() and not level[view.axis]:
                view.set_axis(int(level.argmax()))
            middle = np.add(caliper.start, caliper.end) / 2
            view.go_to(study.scan.geometry.nearest(middle), centre=True)

    def keep_proposed(self) -> None:
        """Make the proposed caliper the reader's own."""
        if caliper := self.proposed:
            self._session.act(lambda review: review.measure(caliper))


def _trunk_caliper(anatomy: Anatomy, geometry: Geometry) -> Caliper | None:
    if (trunk := measure_trunk(anatomy)) is None:
        return None
    ends = trunk.ends + geometry.origin
    ends[:, 0] = geometry.to_patient(geometry.nearest(ends[0]))[0]
    return Caliper(kind="trunk", start=tuple(ends[0].tolist()), end=tuple(ends[1].tolist()))
