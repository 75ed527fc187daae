"""A card as plain text."""

from collections.abc import Sequence

from napari_pe.consensus.metrics import mean
from napari_pe.segmentation.card import Card, HeldOut


def figure(value: float | None) -> str:
    """Word a number with two decimals, or a missing one as a dash."""
    return "-" if value is None else f"{value:.2f}"


def card_text(card: Card) -> str:
    """Return what `napari-pe card` prints."""
    lines = [
        f"{card.name}: {len(card.members)} members{' and the anatomy' * bool(card.anatomy)}, "
        f"K* = {card.k_star}",
        f"Trained on {card.trained_on}: {', '.join(p.name for p in card.patients)}",
        "",
    ]
    lines += _with_clot([row for row in card.held_out if row.true_lesions])
    lines += _clot_free([row for row in card.held_out if not row.true_lesions])
    width = max(map(len, ("Member", *card.selectable)))
    lines.append(f"{'Member':{width}}  Slice Dice alone, on left-out patients")
    for name in card.selectable:
        lines.append(
            f"{name:{width}}  {figure(mean([r.member_dice.get(name) for r in card.held_out]))}"
        )
    return "\n".join([*lines, "", *card.notes, card.credit]).rstrip()


def _with_clot(rows: Sequence[HeldOut]) -> list[str]:
    if not rows:
        return []
    headings = "Left-out patient", "K", "Slice Dice", "Volume Dice", "Lesions hit", "False lesions"
    table: list[tuple[str, ...]] = [(*headings, "True mL", "Marked mL", "False mL", "Missed mL")]
    for row in rows:
        dice = map(figure, (row.clot_slice_dice, row.volume_dice))
        counts = f"{row.hit_lesions} of {row.true_lesions}", str(row.false_lesions)
        volumes = map(figure, (row.true_ml, row.mask_ml, row.false_ml, row.missed_ml))
        table.append((row.patient, str(row.k), *dice, *counts, *volumes))
    return [
        *_aligned(table),
        f"Mean slice Dice {figure(mean([row.clot_slice_dice for row in rows]))}, over the slices "
        "with clot. Each K and threshold come from the other patients.",
        "False and missed mL lie over 2 mm from the other mask.",
        "",
    ]


def _clot_free(rows: Sequence[HeldOut]) -> list[str]:
    if not rows:
        return ["It was not tested on any scan without clot.", ""]
    table = [("Left-out, without clot", "K", "Candidates", "False mL")]
    table += [(r.patient, str(r.k), str(r.false_lesions), figure(r.false_ml)) for r in rows]
    candidates, false_ml = mean([r.false_lesions for r in rows]), mean([r.false_ml for r in rows])
    table.append(("Mean", "", figure(candidates), figure(false_ml)))
    clean = sum(not row.false_lesions for row in rows)
    return [*_aligned(table), f"{clean} of {len(rows)} were left without a mark.", ""]


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return [
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in table
    ]
