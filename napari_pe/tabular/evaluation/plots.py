"""The report's pictures."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from napari_pe.tabular.evaluation.folds import ScoredRows
from napari_pe.tabular.evaluation.metrics import calibration
from napari_pe.tabular.schema import Forms


def roc_and_calibration(pooled: dict[str, ScoredRows]) -> Figure:
    """Draw each method's ROC curve, and beside that its calibration curve."""
    figure = Figure((11, 4.6), layout="constrained")
    roc, curve = figure.subplots(1, 2)
    for name, scored in pooled.items():
        false, hit, _ = roc_curve(**scored.arguments())
        roc.plot(false, hit, linewidth=1.2, label=f"{name} ({scored.auroc:.3f})")
        bins = calibration(scored)
        curve.plot(bins["Score"], bins["Observed"], ".-", linewidth=1.2)
    for axes in (roc, curve):
        axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    roc.set(xlabel="False positive rate", ylabel="True positive rate", title="ROC, folds pooled")
    curve.set(xlabel="Mean score", ylabel="Observed rate", title="Calibration")
    roc.legend(loc="lower right")
    return figure


def correlation_matrix(correlations: pd.DataFrame) -> Figure:
    """Draw a square table of correlations as a heat map."""
    side, names = min(3 + 0.25 * len(correlations), 24), list(correlations)
    figure = Figure((side + 1.5, side))
    axes = figure.subplots()
    figure.colorbar(axes.imshow(correlations, cmap="PuOr_r", vmin=-1, vmax=1), label="Pearson's r")
    axes.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    return figure


def importance(
    labels: list[str], forms: Forms, shap: NDArray[np.float64], drops: NDArray[np.float64]
) -> Figure:
    """Draw a SHAP summary beside the permutation importance, which is (fold, field)."""
    order = np.abs(shap).mean(axis=0).argsort()
    figure = Figure((11, 1.5 + 0.32 * len(labels)), layout="constrained")
    swarm, bars = figure.subplots(1, 2, sharey=True)
    height = np.argsort(order) + np.random.default_rng(0).uniform(-0.28, 0.28, shap.shape)
    values = pd.DataFrame(forms)
    shade = ((values - values.min()) / (values.max() - values.min())).to_numpy()
    swarm.scatter(shap, height, s=9, color="lightgrey")
    dots = swarm.scatter(shap, height, s=9, c=shade, cmap="viridis", vmin=0, vmax=1)
    scale = figure.colorbar(dots, ax=swarm, ticks=[0, 1])
    scale.set_ticklabels(["low, no or\nfirst choice", "high, yes or\nlast choice"])
    swarm.locator_params(axis="x", nbins=5)
    swarm.axvline(0, color="grey", linewidth=0.8)
    swarm.set_yticks(range(len(labels)), [labels[i] for i in order], parse_math=False)
    swarm.set(xlabel="Effect on the score", title="SHAP")
    bars.barh(range(len(labels)), drops.mean(axis=0)[order], xerr=drops.std(axis=0, ddof=1)[order])
    bars.set(xlabel="Fall in AUROC, with SD over folds", title="Permutation importance")
    return figure
