"""Planting a clot, and who found it."""

from napari_pe.consensus.flags import why_unseen
from napari_pe.pipeline.planting import Detection
from napari_pe.review.study import Study
from napari_pe.session.planting import SIZES_MM3
from napari_pe.viewer.canvas.canvas import ViewerCanvas
from napari_pe.viewer.panels.parts import Picker, Section, button, plain_tip, text
from napari_pe.viewer.signals import observe


class PlantingSection(Section):
    """It folds out under K with the threshold, and stays while a planted copy is open."""

    def __init__(self, canvas: ViewerCanvas):
        super().__init__(canvas)
        self._planting = planting = self.session.planting
        self.plant_button = button(
            "Plant a clot",
            "Click in an artery, and see which members find a made-up clot there",
            planting.pick_up,
        )
        self.plant_button.setCheckable(True)
        self.volume = Picker("The clot's volume", {f"{mm3} mm³": mm3 for mm3 in SIZES_MM3})
        self.leave_button = button(
            "Back to the real scan", "Close the synthetic copy", planting.leave
        )
        self.outcome = text()
        self.column.setSpacing(2)
        self.add_row(self.plant_button, self.volume, self.leave_button, stretch=1)
        self.column.addWidget(self.outcome)
        self.volume.picked.connect(self._choose_volume)
        observe(self.update_if_shown, self.session.k_changed, self.session.tools.changed)

    def refresh(self) -> None:
        planting, study = self._planting, self.session.study
        self.plant_button.setChecked(self.session.tools.tool == "plant")
        self.plant_button.setEnabled(study is not None and not planting.busy)
        self.volume.show_value(planting.mm3)
        self.leave_button.setEnabled(planting.on_copy)
        found, words, tip = planting.detection, "", ""
        if planting.busy:
            words = "Planting a clot in a copy, and searching the slices around it…"
        elif found and study:
            words, tip = _outcome(found, study), f"Found by: {', '.join(found.found_by) or 'none'}."
            if left_out := ", ".join(planting.left_out):
                words += f" Could not search the copy: {left_out}."
                tip += f" Only their marks on the real scan are at hand: {left_out}."
            tip = plain_tip(tip)
        self.outcome.setText(words)
        self.outcome.setToolTip(tip)
        self.outcome.setVisible(bool(words))

    def _choose_volume(self, mm3: int) -> None:
        self._planting.mm3 = mm3


def _outcome(found: Detection, study: Study) -> str:
    about = ", ".join(filter(None, (f"{found.volume_mm3:.0f} mm³", found.side, found.level)))
    verdict = "found" if found.highest_k >= study.k else "missed"
    missed = [voter for voter in study.voters if voter not in found.found_by]
    if not found.found_by and (unseen := why_unseen(found.flagged)):
        who = unseen.capitalize()
    elif not found.found_by:
        peak = found.highest_probability
        who = "No member found it" + (f"; the highest output was {peak:.2f}" if peak else "")
    elif not missed:
        who = f"All {len(study.voters)} that searched found it"
    else:
        fewer = len(missed) < len(found.found_by)
        names = f"all but {', '.join(missed)}" if fewer else ", ".join(found.found_by)
        who = f"Found by {len(found.found_by)}: {names}"
    return f"{about}: {verdict} at K = {study.k}. {who}."
