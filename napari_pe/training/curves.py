"""A job's progress and losses, which its worker writes and the run's own process reads."""

from pathlib import Path

from napari_pe.base.files import VersionedFile, replacing

SUFFIX = ".losses.json"
Points = list[tuple[int, float]]


class Curves(VersionedFile):
    """Losses are (step, loss) by member. `kept` is the step of each member's saved weights."""

    done: int
    steps: int
    training: dict[str, Points]
    validation: dict[str, Points]
    kept: dict[str, int]


def share_done(path: Path) -> float:
    """Return the share of a job's steps that its log has recorded."""
    curves = Curves.load(path) if path.exists() else None
    return curves.done / curves.steps if curves else 0


def write_losses(work: Path) -> None:
    """Gather all the jobs' losses into `losses.csv` and `losses.png`."""
    import pandas as pd
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    from napari_pe.base.tables import write_table

    rows = [
        (path.parent.name, member, kind, *point)
        for path in sorted(work.glob(f"*/[!.]*{SUFFIX}"))
        for kind, lines in Curves.load(path).model_dump(include={"training", "validation"}).items()
        for member, points in lines.items()
        for point in points
    ]
    table = pd.DataFrame(rows, columns=["run", "member", "kind", "step", "loss"])
    write_table(table, work / "losses.csv")
    runs, members = table.groupby("run"), list(table["member"].unique())
    figure = Figure((4 * max(1, len(runs)) + 2, 3.6), layout="constrained")
    for axes, (run, own) in zip(
        figure.subplots(1, max(1, len(runs)), squeeze=False)[0], runs, strict=False
    ):
        for (member, kind), line in own.groupby(["member", "kind"]):
            style, label = ("-", member * (run == "final")) if kind == "training" else ("--", "")
            colour = colormaps["tab20"](members.index(member) % 20)
            axes.plot(
                line["step"], line["loss"], style, color=colour, label=label, marker=".", ms=3
            )
        axes.set(title=run, xlabel="step", ylabel="loss (validation dashed)")
    figure.legend(loc="outside right center", fontsize=8)
    with replacing(work / "losses.png") as scratch:
        figure.savefig(scratch)
