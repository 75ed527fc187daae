"""Every command, with its key. The buttons, the shortcuts and the list of keys come from here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, get_args

from napari_pe.review.pictures import WINDOWS
from napari_pe.review.record import Conclusion
from napari_pe.review.review import Review
from napari_pe.viewer.canvas.tools import Tool
from napari_pe.viewer.desk import Desk
from napari_pe.viewer.navigation import MIP_MM

if TYPE_CHECKING:
    from napari_pe.viewer.panels import Panel


@dataclass(frozen=True)
class Command:
    """Its key first shows `tab`. `on` says whether its button is down."""

    key: str
    help: str
    run: Callable[[], object]
    tab: str = ""
    on: Callable[[], bool] | None = None


def commands(panel: "Panel") -> dict[str, dict[str, Command]]:
    """Return the commands by their names, in groups."""
    return {
        "Lesions": _lesions(panel),
        "Tools": _tools(panel.desk),
        "The study": _study(panel),
        "Views": _views(panel.desk),
        "Failures": _failures(panel),
    }


def _lesions(panel: "Panel") -> dict[str, Command]:
    session, selection = panel.session, panel.desk.selection
    read = partial(Command, tab="Read")

    def step_k(way: int) -> None:
        if (study := session.study) and 1 <= study.k + way <= len(study.voters):
            study.choose_k(study.k + way)

    return {
        "Next": read("N", "Select the next lesion", lambda: panel.lesions.table.step(1)),
        "Previous": read("P", "Select the previous lesion", lambda: panel.lesions.table.step(-1)),
        "Accept": read("A", "Accept the lesion", partial(selection.judge, "accepted")),
        "Reject": read("R", "Reject the lesion", partial(selection.judge, "rejected")),
        "Unsure": read("U", "Mark the lesion as unsure", partial(selection.judge, "unsure")),
        "Clear": read("X", "Take the verdict back", partial(selection.judge, "unreviewed")),
        "Side": read("S", "Change the lesion's side", selection.next_side),
        "Level": read("L", "Change the lesion's level", selection.next_level),
        "Sort": read("O", "Sort by the next column", lambda: panel.lesions.table.sort_by_next()),
        "K - 1": Command(",", "Lower K, which finds more", partial(step_k, -1)),
        "K + 1": Command(".", "Raise K, which finds less", partial(step_k, 1)),
    }


def _tools(desk: Desk) -> dict[str, Command]:
    tools, act = desk.tools, desk.session.act

    def tool(key: str, name: Tool, text: str) -> Command:
        return Command(key, text, partial(tools.choose, name), "Read", lambda: tools.tool == name)

    return {
        "Brush": tool("B", "brush", "Paint clot, which counts as accepted"),
        "Eraser": tool("E", "eraser", "Erase parts of lesions"),
        "Smaller": Command("[", "Make the brush smaller", partial(tools.resize_brush, -1)),
        "Larger": Command("]", "Make the brush larger", partial(tools.resize_brush, 1)),
        "Caliper": tool("C", "distance", "Drag to measure a distance"),
        "RV": tool("Shift+R", "RV", "Drag across the right ventricle, and then the left"),
        "LV": tool("Shift+L", "LV", "Drag across the left ventricle"),
        "Remove": Command(
            "Shift+C", "Remove the last caliper", partial(act, Review.remove_last_caliper)
        ),
        "Undo": Command(
            "Ctrl+Z", "Undo a verdict, a stroke or a caliper", partial(act, Review.undo)
        ),
        "Redo": Command("Ctrl+Shift+Z", "Redo it", partial(act, Review.redo)),
    }


def _study(panel: "Panel") -> dict[str, Command]:
    session, worklist = panel.session, panel.desk.worklist

    def conclude(key: int, said: Conclusion) -> Command:
        return Command(
            f"Ctrl+{key}",
            f"Conclude that the study is {said}",
            partial(session.act, lambda review: review.conclude(said)),
            "Read",
            lambda: session.review is not None and session.review.record.conclusion == said,
        )

    def leave() -> None:
        panel.desk.tools.choose("aim")
        panel.setFocus()

    return {
        "Run": Command(
            "F5", "Run the ticked members, or cancel", lambda: panel.members.run_or_cancel()
        ),
        **{said.capitalize(): conclude(i, said) for i, said in enumerate(get_args(Conclusion), 1)},
        "Note": Command("I", "Type in the note", lambda: panel.conclusion.note.setFocus(), "Read"),
        "Leave": Command("Esc", "Leave the note, or put the tool down", leave),
        "Sign": Command("Ctrl+Return", "Sign", partial(session.act, Review.sign), "Read"),
        "Withdraw signature": Command(
            "Ctrl+Shift+Return",
            "Withdraw the signature",
            partial(session.act, Review.withdraw_signature),
            "Read",
        ),
        "Export…": Command(
            "Ctrl+Shift+E",
            "Export the mask, tables and reports",
            lambda: panel.conclusion.export(),
            "Read",
        ),
        "Next study": Command(
            "Ctrl+PgDown",
            "Open the next study that is not signed",
            partial(worklist.step, 1),
            "Read",
        ),
        "Previous study": Command(
            "Ctrl+PgUp", "Open the previous study", partial(worklist.step, -1), "Read"
        ),
        "Blind": Command(
            "Ctrl+B",
            "Show nothing of the models or the truth before a first impression",
            lambda: session.set_blind(not session.blind),
            on=lambda: session.blind,
        ),
        "Hide ID": Command(
            "Shift+I",
            "Hide who the patient is, for teaching",
            lambda: session.set_anonymous(not session.anonymous),
            on=lambda: session.anonymous,
        ),
        "Keys": Command("F1", "List the keys", lambda: panel.show_keys()),
    }


def _views(desk: Desk) -> dict[str, Command]:
    session, views = desk.session, desk.navigation

    def hidden() -> bool:
        return session.layers is not None and session.layers.hidden

    def window(key: int, name: str) -> Command:
        text = "{} window: level {}, width {}".format(name, *WINDOWS[name])
        return Command(
            str(key), text, partial(views.set_window, name), on=lambda: views.window_name == name
        )

    return {
        "Up": Command("Up", "Go one slice towards the head", partial(views.step, 1)),
        "Down": Command("Down", "Go one slice towards the feet", partial(views.step, -1)),
        **{name: window(key, name) for key, name in enumerate(WINDOWS, 1)},
        "Hide": Command(
            "H",
            "Hide all overlays, or show them again",
            lambda: session.layers.set_hidden(not hidden()) if session.layers else None,
            on=hidden,
        ),
        "MIP": Command(
            "M",
            f"Show the maximum over {MIP_MM:g} mm",
            lambda: views.set_mip(not views.mip),
            on=lambda: views.mip,
        ),
        "3D": Command(
            "D",
            "Show the clots in 3D",
            lambda: views.set_3d(not views.in_3d),
            on=lambda: views.in_3d,
        ),
        "Plane": Command("Q", "Show the next plane in the main view", views.roll),
        "Fit": Command("W", "Fit the whole scan into every view", views.fit),
    }


def _failures(panel: "Panel") -> dict[str, Command]:
    hunt, command = panel.desk.hunt, partial(Command, tab="Hunt")
    return {
        "Next lesion": command(
            "F", "Go to the next missed or false lesion", lambda: panel.hunt.table.step(1)
        ),
        "Previous lesion": command(
            "Shift+F", "Go to the previous one", lambda: panel.hunt.table.step(-1)
        ),
        "Next slice": command(
            "G", "Go to the next failed slice, towards the head", partial(hunt.step_slice, 1)
        ),
        "Previous slice": command(
            "Shift+G", "The same, towards the feet", partial(hunt.step_slice, -1)
        ),
        "Kind": command("Y", "Filter by missed or false", lambda: panel.hunt.kind.advance()),
        "Size": command("T", "Filter by size", lambda: panel.hunt.stratum.advance()),
    }
