"""Commands on scans that need no window."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_pe.cli.imports import lasting_imports
from napari_pe.cli.options import (
    SCAN_HELP,
    AnywayOption,
    DeviceOption,
    EverywhereOption,
    KOption,
    ModelOption,
    SchedulerOption,
    SeriesOption,
    TruthOption,
    VoterOption,
    voters_of,
)
from napari_pe.cli.output import progress_bars, say_if_failed

if TYPE_CHECKING:
    from napari_pe.pipeline.summary import Outcome
    from napari_pe.storage.results import RankedLesion

_MOST_LISTED = 5


def info(
    scan: Annotated[Path, typer.Argument(help=SCAN_HELP)],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    series: SeriesOption = None,
) -> None:
    """Print a scan's size, spacing and range of HU. Triples are (z, y, x)."""
    from napari_pe.io.read import read_scan
    from napari_pe.pipeline.opening import describe

    facts = describe(read_scan(scan, series))
    if as_json:
        typer.echo(json.dumps(facts, indent=2))
        return
    for key, value in facts.items():
        text = ", ".join(map(str, value)) if isinstance(value, list) else value
        order = " (z, y, x)" if key in ("shape", "spacing_mm") else ""
        typer.echo(f"{key:<11} {text if text != '' else 'none'}{order}")


def predict(
    scans: Annotated[list[Path], typer.Argument(help=f"{SCAN_HELP} Or a folder or table of them.")],
    out: Annotated[Path, typer.Option(help="Each study gets a folder in this one.")],
    model: ModelOption = None,
    member: Annotated[
        list[str] | None, typer.Option(help="Run only this member of `card`; repeatable.")
    ] = None,
    voter: VoterOption = None,
    k: KOption = None,
    threshold_step: Annotated[
        int, typer.Option(help="Move the members' thresholds: -6 marks most, and 6 least.")
    ] = 0,
    truth: TruthOption = None,
    series: SeriesOption = None,
    device: DeviceOption = "auto",
    keep_specks: Annotated[
        bool, typer.Option("--keep-specks", help="Keep components of 10 mm3 or less.")
    ] = False,
    dicom_seg: Annotated[bool, typer.Option("--dicom-seg", help="Also write seg.dcm.")] = False,
    anyway: AnywayOption = False,
    everywhere: EverywhereOption = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Write each scan's mask, vote map and result.json, skipping those that are done."""
    with lasting_imports():
        from napari_pe.consensus.fusion import SPECK_MM3
        from napari_pe.pipeline.summary import SUMMARY
        from napari_pe.workflows.predict_cohort import predict_cohort

    with progress_bars(log=scheduler is not None) as report:
        outcomes = predict_cohort(
            scans,
            out,
            model=model,
            members=member,
            voters=voters_of(voter),
            k=k,
            threshold_step=threshold_step,
            truth=truth,
            series=series,
            device=device,
            speck_mm3=0 if keep_specks else SPECK_MM3,
            anyway=anyway,
            everywhere=everywhere,
            dicom_seg=dicom_seg,
            scheduler=scheduler,
            report=report,
            finished=_say,
        )
    failed = sum(outcome.status == "failed" for outcome in outcomes)
    if len(outcomes) > 1:
        typer.echo(f"{len(outcomes) - failed} finished, {failed} failed. See {out / SUMMARY}")
    raise typer.Exit(int(any(outcome.error for outcome in outcomes)))


def _lesion_line(lesion: "RankedLesion") -> str:
    side = "both sides" if lesion.side == "both" else lesion.side
    level = "outside the arteries found" if lesion.in_artery is False else lesion.level
    facts = f"{lesion.volume_ml:.2f} mL", side, level, f"conviction {lesion.conviction:.2f}"
    return "- " + ", ".join(filter(None, facts))


def _say(outcome: "Outcome") -> None:
    say_if_failed(outcome)
    if outcome.folder is None:
        return
    result, saved = outcome.result(), "Already" if outcome.status == "skipped" else "Saved"
    lines = [f"{result.study['name']}: {result.finding}. {saved} in {outcome.folder}"]
    if outside := ", ".join(f"{voter.name} ({voter.kind})" for voter in result.outside_voters):
        lines.append(f"Outside voters: {outside}. The model's K* does not apply to this vote.")
    lesions = result.lesions or ()
    lines += map(_lesion_line, lesions[:_MOST_LISTED])
    if len(lesions) > _MOST_LISTED:
        lines.append(f"- and {len(lesions) - _MOST_LISTED} less convincing, in result.json")
    if result.triage_score is not None:
        lines.append(f"Triage score: {result.triage_score:.2f}. {result.anatomy or ''}".strip())
    if (truth := result.truth) and not truth["true_lesions"]:
        lines.append(f"The ground truth has no clot, so {truth['false_ml']:.2f} mL is false.")
    elif truth:
        lines.append(
            f"Dice with the ground truth: {truth['dice']:.3f}. It has {truth['volume_ml']:.2f} mL. "
            f"Over 2 mm from the other mask, {truth['false_ml']:.2f} mL is false "
            f"and {truth['missed_ml']:.2f} mL is missed."
        )
    print("\n  ".join([*lines, *result.notes]), flush=True)
