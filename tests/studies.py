"""A small study whose votes are made by hand, so that every figure is known."""

from dataclasses import dataclass

import numpy as np

from napari_pe import Model, Scan, make_phantom
from napari_pe.anatomy.maps import Anatomy
from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.pipeline.prediction import model_info_of
from napari_pe.review.review import Review
from napari_pe.review.study import Study

K = 6
# Each box with its votes. A voxel is 5 x 2 x 2 mm, or 20 mm3, and the midline is at x = 84.5.
SADDLE = np.s_[30:32, 56:60, 75:105]
RIGHT, RIGHT_TOO = np.s_[24:26, 60:64, 50:54], np.s_[24:26, 60:64, 56:60]
BRIDGE = np.s_[24:25, 61:62, 54:56]
LEFT = np.s_[18:19, 70:73, 120:123]
TINY, UNSEEN = np.s_[12:13, 70:71, 40:42], np.s_[8:10, 80:83, 130:133]
VOTES = [(SADDLE, 10), (RIGHT, 8), (RIGHT_TOO, 7), (BRIDGE, 3), (LEFT, 9), (TINY, 2)]
TRUE = [SADDLE, RIGHT, TINY, UNSEEN]


@dataclass
class MadeUp:
    scan: Scan
    votes: Votes
    truth: Mask
    anatomy: Anatomy | None = None

    def mask(self, *boxes):
        dense = np.zeros(self.scan.hu.shape, bool)
        for box in boxes:
            dense[box] = True
        return dense

    @property
    def model_info(self):
        return model_info_of(Model.load(), self.scan).model_copy(update={"k_star": K})

    def study(self, scan=None):
        study = Study(scan or self.scan, self.model_info, truth=self.truth)
        study.use_model(study.model_info, self.votes, anatomy=self.anatomy)
        return study

    def review(self, store, reader="Reader A", scan=None):
        return Review(self.study(scan), store, reader)

    def keep(self, store, scan=None):
        store.save_votes((scan or self.scan).identity, self.model_info, self.votes)
        if self.anatomy:
            store.keep_anatomy((scan or self.scan).identity, self.model_info.identity, self.anatomy)


def made_up_study():
    study = MadeUp(make_phantom(12, spacing=(5.0, 2.0, 2.0)).scan, None, None)
    masks = {
        member: Mask.from_dense(study.mask(*(box for box, votes in VOTES if votes > i)))
        for i, member in enumerate(Model.load().card.member_names)
    }
    study.votes, study.truth = Votes.from_masks(masks), Mask.from_dense(study.mask(*TRUE))
    return study


def study_with_anatomy():
    """A phantom with its true anatomy. All members mark its clots, and a larger cube of liver."""
    phantom = make_phantom(3, spacing=(2.0, 1.5, 1.5), contrast_hu=400)
    scan = phantom.scan
    study = MadeUp(scan, None, Mask.from_dense(phantom.truth))
    study.anatomy = Anatomy.from_labels(
        phantom.anatomy, scan.hu, scan.geometry.spacing, scan.thorax.box
    )
    study.arteries = phantom.arteries
    study.liver = tuple(slice(at - 2, at + 3) for at in scan.geometry.nearest((-120, 0, -60)))
    marked = Mask.from_dense(phantom.truth | study.mask(study.liver))
    study.votes = Votes.from_masks(dict.fromkeys(Model.load().card.member_names, marked))
    return study


def row_at(review, box):
    index = np.ravel_multi_index([side.start for side in box], review.record.shape)
    return next(row for row in review.lesions.rows if index in row.voxels)
