"""A session whose background work runs only when a test says so, on studies with known votes."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from napari_pe.consensus.mask import Mask
from napari_pe.consensus.votes import Votes
from napari_pe.pipeline.opening import OpenedStudy
from napari_pe.segmentation.runtimes.devices import choose_device
from napari_pe.segmentation.search import Progress
from napari_pe.session.opening import OpenRequest
from napari_pe.session.session import Session
from napari_pe.session.tasks import BackgroundTasks
from tests.files import write


@dataclass
class Patient:
    """`counts` has each voxel's votes, which come from the first so many members."""

    opened: OpenedStudy
    counts: np.ndarray
    path: Path

    @property
    def identity(self):
        return self.opened.scan.identity

    def votes(self, members, everyone, slices=slice(None)):
        marked = np.zeros_like(self.counts)
        marked[slices] = self.counts[slices]
        masks = {m: Mask.from_dense(marked > everyone.index(m)) for m in members}
        return Votes.from_masks(masks).among(everyone)


def make_patients(scan, folder):
    """Return three patients, each with lesions of 10, 9 and 1 votes where no other has any."""
    patients = []
    for i in range(3):
        counts = np.zeros(scan.hu.shape, np.uint8)
        for z, votes in ((20, 10), (15, 1), (5, 9)):
            counts[z, 10 + 10 * i : 13 + 10 * i, 20:23] = votes
        own = replace(scan, hu=scan.hu + i, name=f"p{i}")
        path = write(folder / f"p{i}.nii", own.hu, own)
        patients.append(Patient(OpenedStudy(own, Mask.from_dense(counts > 9)), counts, path))
    return patients


class Searcher:
    """Gives a patient's votes in two steps: the upper slices, then all."""

    def __init__(self, patients):
        self.patients, self.runs = {patient.identity: patient for patient in patients}, []

    def wake(self, model):
        return choose_device("cpu")

    def plan(self, study, model, *, anyway=False):
        return self.patients[study.scan.identity], set(study.finished.members)

    def run(self, search, model, members, near=0):
        (patient, done), everyone = search, list(model.card.selectable)
        self.runs.append(patient.opened.scan.name)
        for share, slices in ((0.5, slice(12, None)), (1.0, slice(None))):
            votes = patient.votes(members, everyone, slices)
            votes = votes.adding((m, patient.votes([m], everyone).voxels) for m in done)
            searched = dict.fromkeys(members, share) | dict.fromkeys(done, 1.0)
            yield Progress(votes, searched, share, None)
        done.update(members)

    def close(self):
        pass


class Rig(Executor):
    """Stands in for the threads and for the screen."""

    def __init__(self, model, store, patients, reader="Reader A"):
        self.jobs, self.queued, self.searcher = [], 0, Searcher(patients)
        tasks = BackgroundTasks(lambda threads: self)
        tasks.on_result = self._count
        self.session = Session(
            model, store=store, reader=reader, searcher=self.searcher, tasks=tasks
        )

    def submit(self, job, *arguments):
        self.jobs.append(partial(job, *arguments))

    def work(self, place=None):
        """Run one waiting job, or all. Their results are queued, and not delivered yet."""
        while self.jobs:
            self.jobs.pop((place or 0) % len(self.jobs))()
            if place is not None:
                return

    def deliver(self, count=None):
        for _ in range(self.queued if count is None else min(count, self.queued)):
            self.queued -= 1
            self.session.tasks.deliver_next()

    def finish(self):
        while self.jobs or self.queued:
            self.work()
            self.deliver()

    def draw(self):
        if self.session.review:
            self.session.mark_drawn(self.session.review)

    def settle(self):
        self.finish()
        self.draw()

    def request(self, patient):
        session = self.session
        session.opening.open(OpenRequest(lambda: patient.opened, session.inference.run))

    def open(self, patient):
        """Open a study, search it and draw it."""
        self.request(patient)
        self.settle()

    def conclude(self, conclusion):
        return self.session.act(lambda review: review.conclude(conclusion))

    def sign(self):
        signing = self.session.signing
        signing.request()
        if signing.pending:
            signing.confirm(signing.pending, despite_unreviewed=True)

    def _count(self):
        self.queued += 1
