"""A card as plain text."""

from napari_pe.consensus.metrics import mean
from napari_pe.segmentation.card import Card


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def card_text(card: Card) -> str:
    lines = [
        f"{card.name}: {len(card.members)} members, K* = {card.k_star}",
        f"Trained on {card.trained_on}: {', '.join(p.name for p in card.patients)}",
        "",
    ]
    if card.held_out:
        width = max(len("Left-out patient"), *(len(row.patient) for row in card.held_out))
        lines.append(
            f"{'Left-out patient':{width}}   K  Slice Dice  Volume Dice  Lesions hit  False"
        )
        lines += [
            f"{row.patient:{width}}  {row.k:2}  {figure(row.clot_slice_dice):>10}  "
            f"{figure(row.volume_dice):>11}  {f'{row.hit_lesions} of {row.true_lesions}':>11}  "
            f"{row.false_lesions:5}"
            for row in card.held_out
        ]
        lines += [
            f"{'Mean':{width}}      {figure(mean([r.clot_slice_dice for r in card.held_out])):>10}",
            "Slice Dice is the mean over slices with clot. Each K comes from the other patients.",
            "",
        ]
    width = max(map(len, ("Member", *card.selectable)))
    lines.append(f"{'Member':{width}}  Slice Dice alone, on left-out patients")
    for name in card.selectable:
        lines.append(
            f"{name:{width}}  {figure(mean([r.member_dice.get(name) for r in card.held_out]))}"
        )
    return "\n".join([*lines, "", *card.notes, card.credit]).rstrip()
