"""Commands on tables."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from napari_pe.base.errors import InputError
from napari_pe.cli.output import progress_bars
from napari_pe.tabular import budget

app = typer.Typer(no_args_is_help=True, help="Train, use and evaluate the tabular ensemble.")

Table = Annotated[Path, typer.Argument(help="A CSV or xlsx file.")]
Target = Annotated[str, Option(help="The column to predict: 1 or 0, yes or no.")]
Drop = Annotated[list[str] | None, Option(help="A column to leave out; repeatable.")]
Group = Annotated[
    str | None, Option(help="The column whose rows stay in one fold. Default: an ID.")
]
KeepLeaks = Annotated[bool, Option("--keep-leaks", help="Keep columns that give the target away.")]
Recipe = Annotated[str, Option(help="default, or paper for its full-size SAINT and accuracy.")]
Evaluations = Annotated[int, Option(help="MPA's budget in each search. 1 means no tuning.")]
Seconds = Annotated[float, Option(help="MPA's time for fitting in each search.")]
Results = Annotated[
    Path | None, Option(help="What `predict` wrote. Its measurements are joined on, by study.")
]
Reviews = Annotated[
    Path | None, Option(help="With --results, the reviews for RV/LV. Default: your own folder.")
]


def _say(line: str) -> None:
    print(line, file=sys.stderr)


@app.command()
def train(
    table: Table,
    target: Target,
    out: Annotated[Path, Option(help="The model folder to create.")],
    drop: Drop = None,
    group: Group = None,
    results: Results = None,
    reviews: Reviews = None,
    keep_leaks: KeepLeaks = False,
    recipe: Recipe = "default",
    evaluations: Evaluations = budget.EVALUATIONS,
    seconds: Seconds = budget.SECONDS,
    seed: int = 0,
    credit: Annotated[str, Option(help="The data's source and terms, for the card.")] = "",
) -> None:
    """Train the stacked ensemble. Run it again to resume."""
    from napari_pe import Tuning, train_tabular

    with progress_bars(log=True) as report:
        model = train_tabular(
            table,
            target,
            out,
            drop=drop or (),
            group=group,
            results=results,
            reviews=reviews,
            keep_leaks=keep_leaks,
            tuning=Tuning(recipe, evaluations, seconds, seed),
            credit=credit,
            report=report,
            unmatched=_say,
        )
    typer.echo(f"{model.card.text()}\nSaved {out}")


@app.command()
def evaluate(
    table: Table,
    target: Target,
    out: Annotated[Path, Option(help="The folder for report.html and the CSV files.")],
    drop: Drop = None,
    group: Group = None,
    results: Results = None,
    reviews: Reviews = None,
    keep_leaks: KeepLeaks = False,
    recipe: Recipe = "default",
    evaluations: Evaluations = budget.EVALUATIONS,
    seconds: Seconds = budget.SECONDS,
    seed: int = 0,
    repeats: Annotated[int, Option(help="How often to deal the five folds.")] = 2,
) -> None:
    """Compare learners, fusions and tuning on held-out rows. Run it again to resume."""
    from napari_pe import Tuning, evaluate_tabular

    with progress_bars(log=True) as report:
        conclusions = evaluate_tabular(
            table,
            target,
            out,
            drop=drop or (),
            group=group,
            results=results,
            reviews=reviews,
            keep_leaks=keep_leaks,
            tuning=Tuning(recipe, evaluations, seconds, seed),
            repeats=repeats,
            report=report,
            unmatched=_say,
        )
    typer.echo("\n".join([*conclusions, f"Saved {out / 'report.html'}"]))


@app.command()
def score(
    table: Table,
    out: Annotated[Path, Option(help="The CSV file to write.")],
    model: Annotated[Path | None, Option(help="A model folder. Default: the shipped one.")] = None,
    results: Results = None,
    reviews: Reviews = None,
    shap: Annotated[bool, Option(help="Add SHAP values, which take most of the time.")] = True,
) -> None:
    """Write each row with its score, what that means, and its SHAP values."""
    from napari_pe import score_table
    from napari_pe.base.tables import write_table

    if out.suffix.lower() != ".csv" or out.resolve() == table.resolve():
        raise InputError(f"{out}: --out must be a .csv file, and not the table itself.")
    with progress_bars() as report:
        scored = score_table(
            table,
            model=model,
            results=results,
            reviews=reviews,
            shap=shap,
            report=lambda *at: report("SHAP", *at),
            unmatched=_say,
        )
    write_table(scored, out)
    typer.echo(f"Rows scored: {scored['score'].count():,} of {len(scored):,}. Saved {out}")
    for reason, rows in scored["score_meaning"][scored["score"].isna()].value_counts().items():
        if rows:
            typer.echo(f"{rows:,} of them got {reason}.", err=True)


@app.command()
def card(
    model: Annotated[Path | None, typer.Argument(help="Default: the shipped model.")] = None,
) -> None:
    """Print a tabular model's card."""
    from napari_pe import TabularModel

    typer.echo(TabularModel.load(model).card.text())
