"""Writing the card of a training run's model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from napari_pe.consensus.fusion import majority
from napari_pe.consensus.probabilities import shifted
from napari_pe.imaging.fingerprint import resemble
from napari_pe.segmentation.card import AnatomyCard, Card, Member, Patient, Thresholds
from napari_pe.training.curves import SUFFIX, Curves
from napari_pe.training.pack import Case
from napari_pe.training.plan import Plan
from napari_pe.training.recipe import SCREEN
from napari_pe.training.validation import Validation


def draft_card(plan: Plan, folder: Path) -> Card:
    """Return the card of the networks in a fold's folder or the final one, without figures."""
    recipe, base = plan.trainer.recipe, plan.base.card if plan.base else None
    # Each stage's logs name a network's steps by the member, or in the warm-up by its backbone.
    logs = (log for stage in plan.lineage(folder) for log in stage.glob(f"[!.]*{SUFFIX}"))
    steps = sum((Counter(Curves.load(log).kept) for log in logs), Counter[str]())

    def member(name: str, backbone: str, optimiser: str) -> Member:
        taken = sum(steps[one] for one in {name, backbone})
        return Member(name=name, backbone=backbone, optimiser=optimiser, steps=taken)

    members = len(recipe.members)
    return Card(
        name=folder.name,
        encoding=recipe.encoding,
        thresholds=recipe.thresholds,
        backbones={name: backbone.architecture for name, backbone in recipe.networks.items()},
        members=tuple(member(name, *made) for name, made in recipe.members.items()),
        screen=member(SCREEN, SCREEN, recipe.backbone_optimiser.kind) if recipe.screen else None,
        screening=recipe.screening,
        anatomy=AnatomyCard(widths=recipe.anatomy.widths) if recipe.anatomy else None,
        k_star=base.k_star if base and base.k_star <= members else majority(members),
        patients=_known(base.patients if base else (), plan.seen[folder]),
        phantoms=_known(base.phantoms if base else (), plan.phantoms),
        painted_scans=max(len(plan.vessel_maps), base.painted_scans if base else 0),
        notes=tuple(_origins(plan)),
    )


def final_card(
    plan: Plan,
    name: str,
    votes: Mapping[Case, Path],
    planted_votes: Mapping[Case, Path],
    tested: Sequence[Case],
    credit: str,
) -> Card:
    """Return the final model's card, with K* and the figures from the left-out scans' `votes`."""
    card, base = draft_card(plan, plan.final), plan.base
    validation = Validation(card, votes, planted_votes)
    if plan.trainer.recipe.test_share:
        (k_star, step), held_out = validation.on_split([case for case in tested if case in votes])
    else:
        (k_star, step), held_out = validation.on_folds()
    notes, with_clot = list(card.notes), [row for row in held_out if row.true_lesions]
    if base and not with_clot:
        k_star, step = card.k_star, 0
        notes.append(f"No patient with clot was new to {base.card.name}, so K* is that model's.")
    if with_clot and not any(row.hit_lesions for row in with_clot):
        notes.append("It hit no lesion of its left-out patients, so it needs more training.")
    for other in {m.identity: m.card for m in (base, plan.lender) if m and m.card.credit}.values():
        earlier = f"Of the earlier model {other.name}, which it builds on, the card says:"
        credit = f"{credit}\n{earlier} {other.credit}".strip()
    thresholds = Thresholds(**{key: float(shifted(logit, step)) for key, logit in card.thresholds})
    facts = {"name": name, "k_star": k_star, "thresholds": thresholds, "held_out": held_out}
    return card.model_copy(update=facts | {"credit": credit, "notes": tuple(notes)})


def _origins(plan: Plan) -> list[str]:
    """Say what the networks started from. A base model's own figures do not carry over."""
    if plan.base:
        notes = [f"Fine-tuned from {plan.base.card.name} ({plan.base.identity})."]
    else:
        random = [name for name, one in plan.trainer.recipe.backbones.items() if not one.pretrained]
        notes = [f"From random weights, not ImageNet's: {', '.join(random)}."] * bool(random)
    if plan.unscored:
        names = ", ".join(case.about.name for case in plan.unscored)
        notes.append(f"Every fold trained on these, so they are not scored: {names}.")
    if plan.lender and plan.lender is not plan.base:
        lender = plan.lender.card
        notes.append(f"Its anatomy began as that of {lender.name} ({plan.lender.identity}).")
        scored = [case for case in plan.patients if case not in plan.unscored]
        if known := sum(knows(lender, case) for case in scored):
            notes.append(
                f"That was trained on {known} of the scored scans, which flatters their figures."
            )
    return notes


def knows(card: Card, case: Case) -> bool:
    """Say whether a model was trained on a case, or on a scan that resembles it."""
    return any(resemble(case.about.fingerprint, known.fingerprint) for known in card.patients)


def _known(before: tuple[Patient, ...], cases: Sequence[Case]) -> tuple[Patient, ...]:
    new = [
        Patient(name=case.about.name, fingerprint=case.about.fingerprint, has_clot=bool(case.clot))
        for case in cases
        if not any(resemble(case.about.fingerprint, p.fingerprint) for p in before)
    ]
    return (*before, *new)
