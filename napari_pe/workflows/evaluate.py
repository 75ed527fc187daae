"""From a labelled cohort to the CIOF paper's tables, and ours."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from napari_pe.base.archives import is_zip
from napari_pe.base.errors import FileError, InputError
from napari_pe.base.files import existing, replacing_files
from napari_pe.base.tables import write_table
from napari_pe.base.workers import Reporter
from napari_pe.evaluation.cohort import cohort_tables
from napari_pe.evaluation.other_model import OtherModel
from napari_pe.evaluation.outside import with_one_vote
from napari_pe.evaluation.planted import CLOTS
from napari_pe.evaluation.report import NO_HEADLINE, REPORT, write_report
from napari_pe.evaluation.reuse import ReusingJob
from napari_pe.evaluation.summary import Evaluation
from napari_pe.io.studies import PassedOver, have_namesakes
from napari_pe.pipeline.cohort import run_cohort
from napari_pe.pipeline.jobs import CohortJob, MaskImportJob, PredictionJob
from napari_pe.pipeline.listing import labelled_studies
from napari_pe.pipeline.predictor import Predictor
from napari_pe.pipeline.summary import SUMMARY, Outcome
from napari_pe.pipeline.voters import check_cohort
from napari_pe.review.model_info import ANOTHER_TOOL
from napari_pe.segmentation.model import Model
from napari_pe.storage.results import STUDIES, ResultFolder
from napari_pe.storage.reviews import Store


def evaluate(
    cohort: str | Path | None,
    out: str | Path,
    *,
    clot_free: str | Path | Sequence[str | Path] = (),
    model: Model | str | Path | None = None,
    masks: str | Path | None = None,
    voters: Mapping[str, str | Path] | None = None,
    against: str | Path | None = None,
    screen: bool = False,
    triage: bool = False,
    everywhere: bool = False,
    reviews: str | Path | None = None,
    k: int | None = None,
    device: str = "auto",
    anyway: bool = False,
    identified: bool = False,
    scheduler: str | None = None,
    report: Reporter = lambda stage, done, total: None,
    finished: Callable[[Outcome], None] = lambda outcome: None,
) -> Evaluation:
    """Score a model, or the folder `masks` from any tool. Write CSV files and `report.html`.

    `clot_free` are folders of scans without clot, which need no masks; with them `cohort` may be
    None. The tables and the report name no patient or file unless `identified`. Each study's
    result goes into `out/studies`, under its scan's name. A scan that this model has searched
    already, here or in `predict`, is not searched again.

    `voters` join the model's vote under their names: folders of masks, or networks. `against` is a
    folder of another model's results, to compare with on the same lesions. `screen` also scores
    the screen's own mask, and `triage` is its earlier name. `everywhere` runs the members on more
    than it flags. The failures' tags are those in `reviews`, by default the viewer's.
    """
    cohort, out = None if cohort is None else existing(cohort), Path(out).expanduser()
    if cohort and is_zip(cohort):
        raise InputError(f"{cohort}: unpack it first, so that its scans can be opened later.")
    if (out / CLOTS).exists():
        raise FileError(out, "it holds the report of `plant`. Choose another folder.")
    unused: list[PassedOver] = []
    clot_free = [clot_free] if isinstance(clot_free, str | Path) else clot_free
    studies = labelled_studies(cohort, clot_free, unused.append)
    if not studies:
        raise InputError("Name a cohort, a folder of clot-free scans, or both.")
    other = None if against is None else OtherModel.load(against)
    if other and other.folder.resolve() in (out.resolve(), out.resolve() / STUDIES):
        raise InputError(f"{against}: this evaluation would replace it. Choose another --out.")
    cautions: list[str] = []
    jobs: Sequence[CohortJob]
    if masks is None:
        model = model if isinstance(model, Model) else Model.load(model)
        members = model.card.selectable if screen or triage else None
        predictor = Predictor.of(
            model, members, k, device, anyway=anyway, voters=voters, everywhere=everywhere
        )
        check_cohort(predictor.voters, studies)
        searches = [PredictionJob.of(study, predictor) for study in studies]
        jobs = ReusingJob.all_of(searches, out)
        subject = f"{model.card.name}, trained on {model.card.trained_on}"
        subject += ", searching everywhere" * predictor.everywhere
    elif voters:
        raise InputError("--masks scores a folder alone. To vote with it, give it as a --voter.")
    elif model or k or everywhere:
        raise InputError("Score either a model or a folder of masks.")
    else:
        folder = existing(masks)
        if have_namesakes(studies):
            raise InputError("Two studies have one name, so their masks cannot be told apart.")
        jobs = [MaskImportJob(study, folder) for study in studies]
        subject = f"the masks in {folder.name}" if identified else ANOTHER_TOOL
        cautions.append("What this tool was trained on is not known, so all count as unseen.")
    outcomes = run_cohort(jobs, out / STUDIES, scheduler, report, finished, unused)
    if voters:
        outcomes, about_voters = with_one_vote(outcomes)
        cautions += about_voters
    if not (results := {outcome.folder: outcome.study for outcome in outcomes if outcome.folder}):
        raise InputError(f"No study could be scored. {out / STUDIES / SUMMARY} says why.")
    scans = {ResultFolder(folder).provenance().identity for folder in results}
    if other:
        other = other.on(scans)
        cautions.append(
            f"The other model is {other.describe(identified=identified)}. It has results of "
            f"{len(other.results)} of the {len(scans)} scans, and only those are compared. A "
            "patient that either model was trained on counts there as trained on."
        )
    tables = cohort_tables(results, report, Store(reviews), other, identified=identified)
    if failed := [outcome for outcome in outcomes if not outcome.folder]:
        cautions.append(f"{len(failed)} studies failed and are left out: see studies/summary.csv.")
    if unused:
        cautions.append(
            f"Files, rows or columns were passed over ({len(unused)}): see studies/summary.csv."
        )
    if repeated := len(results) - len(scans):
        cautions.append(f"Studies that repeat another's scan: {repeated}. They share its patient.")
    if "unseen" not in set(tables["overall"]["group"]):
        cautions.append(NO_HEADLINE)
    if tables["clot-free"].empty:
        cautions.append("No study is clot-free, so false alarms on normal chests are not measured.")
    with replacing_files(out, [REPORT]) as scratch:
        for name, table in tables.items():
            write_table(table, scratch / f"{name}.csv")
        write_report(scratch / REPORT, subject, tables, cautions)
    return Evaluation(tables, failed, cautions)
