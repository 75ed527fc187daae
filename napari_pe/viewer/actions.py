"""Every command, as an app-model action. The buttons, the keys and their list all come from here.

An action's ID is stable, as readers' own keys are stored under it. Its callbacks take the panel.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any, cast, get_args

from app_model import Action, Application
from app_model.types import KeyBindingRule, ToggleRule

from napari_pe.review.marks import Verdict
from napari_pe.review.pictures import WINDOWS, limits
from napari_pe.review.record import Conclusion
from napari_pe.review.review import Review
from napari_pe.session.tools import Tool
from napari_pe.session.view import Layout

if TYPE_CHECKING:
    from napari_pe.viewer.panels.dock import Panel

PREFIX = "napari-pe."
_VIEWS = "Views"


@cache
def application() -> Application:
    """Return the app-model application that holds the actions."""
    app = Application("napari-pe", raise_synchronous_exceptions=True)
    app.register_actions([*_lesions(), *_tools(), *_study(), *_views(), *_failures()])
    return app


def _action(
    category: str,
    name: str,
    key: str,
    label: str,
    title: str,
    run: Callable[..., object],
    *,
    tab: str = "",
    on: Callable[["Panel"], bool] | None = None,
) -> Action[..., None]:
    """`label` is for its button, and `on` says whether that is down. It first shows `tab`."""

    def callback(panel: Any) -> None:
        if category != _VIEWS:
            panel.session.dismiss()
        if tab:
            panel.show_tab(tab)
        run(panel)

    return Action(
        id=PREFIX + name,
        title=title,
        short_title=label,
        category=category,
        callback=callback,
        keybindings=[KeyBindingRule(primary=key, mac=key.replace("Ctrl", "Cmd"))],
        toggled=ToggleRule(get_current=cast(Any, on)) if on else None,
    )


def _lesions() -> Iterator[Action[..., None]]:
    read = partial(_action, "Lesions", tab="Read")

    def step(name: str, key: str, way: int) -> Action[..., None]:
        title = f"Select the {name} lesion"
        return read(f"lesion.{name}", key, name.title(), title, lambda p: p.lesions.table.step(way))

    def judge(name: str, key: str, title: str, verdict: Verdict) -> Action[..., None]:
        return read(
            f"lesion.{name}",
            key,
            name.title(),
            title,
            lambda p: p.session.selection.judge(verdict, p.lesions.table.rows),
        )

    def step_k(name: str, key: str, label: str, title: str, way: int) -> Action[..., None]:
        def run(panel: "Panel") -> None:
            if study := panel.session.study:
                panel.session.choose_k(study.k + way)

        return _action("Lesions", f"k.{name}", key, label, title, run)

    yield step("next", "N", 1)
    yield step("previous", "P", -1)
    yield read(
        *("lesion.next-unreviewed", "Z", "Next to judge", "Select the next that has no verdict"),
        _select_next_unreviewed,
    )
    yield read(
        *("lesion.all-unreviewed", "Shift+Z", "All to judge", "Select all that have no verdict"),
        _select_all_unreviewed,
    )
    yield judge("accept", "A", "Accept the lesion", "accepted")
    yield judge("reject", "R", "Reject the lesion", "rejected")
    yield judge("unsure", "U", "Mark the lesion as unsure", "unsure")
    yield judge("clear", "X", "Take the verdict back", "unreviewed")
    title = "Change the lesion's side"
    yield read("lesion.side", "S", "Side", title, lambda p: p.session.selection.next_side())
    title = "Change the lesion's level"
    yield read("lesion.level", "L", "Level", title, lambda p: p.session.selection.next_level())
    title = "Sort by the next column"
    yield read("lesion.sort", "O", "Sort", title, lambda p: p.lesions.table.sort_by_next())
    for name, key, way in (("lower", "-", -1), ("raise", "=", 1)):
        yield read(
            *(f"lesion.k-{name}", key, "+" if way > 0 else "\N{MINUS SIGN}"),
            f"{name.title()} K for this lesion alone",
            lambda p, way=way: p.session.selection.step_own_k(way),
        )
    yield step_k("lower", ",", "K - 1", "Lower K, which finds more", -1)
    yield step_k("raise", ".", "K + 1", "Raise K, which finds less", 1)


def _select_next_unreviewed(panel: "Panel") -> None:
    selection = panel.session.selection
    if lesion := selection.next_unreviewed(panel.lesions.table.rows) or selection.lesion:
        selection.select(lesion)


def _select_all_unreviewed(panel: "Panel") -> None:
    rows = panel.lesions.table.rows
    panel.session.selection.select(*(row for row in rows[::-1] if row.verdict == "unreviewed"))


def _tools() -> Iterator[Action[..., None]]:
    action = partial(_action, "Tools")

    def tool(kind: Tool, key: str, label: str, title: str) -> Action[..., None]:
        return action(
            f"tool.{'caliper' if kind == 'distance' else kind.lower()}",
            *(key, label, title, lambda p: p.session.tools.choose(kind)),
            tab="Read",
            on=lambda p: p.session.tools.tool == kind,
        )

    def resize(name: str, key: str, steps: int) -> Action[..., None]:
        about = f"brush.{name}", key, name.title(), f"Make the brush {name}"
        return action(*about, lambda p: p.session.tools.resize_brush(steps))

    def edit(name: str, key: str, title: str, act: Callable[[Review], None]) -> Action[..., None]:
        label = name.split(".")[1].title()
        return action(name, key, label, title, lambda p: p.session.selection.step_back(act))

    yield tool("grow", "Shift+A", "Grow", "Add a missed clot with one click")
    yield tool("split", "Shift+S", "Split", "Cut a lesion in two with a stroke")
    yield tool("brush", "B", "Brush", "Paint clot, which counts as accepted")
    yield tool("eraser", "E", "Eraser", "Erase parts of lesions")
    yield resize("smaller", "[", -1)
    yield resize("larger", "]", 1)
    yield tool("distance", "C", "Caliper", "Drag to measure a distance")
    yield tool("RV", "Shift+R", "RV, then LV", "Measure the right ventricle, then the left")
    yield tool("LV", "Shift+L", "LV", "Measure the left ventricle")
    yield tool("trunk", "Shift+P", "Pulmonary trunk", "Measure the pulmonary trunk")
    yield tool("aorta", "Shift+O", "Aorta", "Measure the aorta")
    yield edit("caliper.remove", "Shift+C", "Remove the last caliper", Review.remove_last_caliper)
    yield edit("edit.undo", "Ctrl+Z", "Undo the last change to the read", Review.undo)
    yield edit("edit.redo", "Ctrl+Shift+Z", "Redo it", Review.redo)


def _study() -> Iterator[Action[..., None]]:
    action, read = partial(_action, "The study"), partial(_action, "The study", tab="Read")

    def conclude(key: int, said: Conclusion) -> Action[..., None]:
        return read(
            *(f"conclude.{said}", f"Ctrl+{key}", said.title()),
            f"Conclude that the study is {said}",
            lambda p: p.session.act(lambda review: review.conclude(said)),
            on=lambda p: bool(p.session.review and p.session.review.record.conclusion == said),
        )

    def leave(panel: "Panel") -> None:
        panel.session.tools.choose("aim")
        panel.setFocus()

    title = "Run the ticked members, or cancel"
    yield action("members.run", "F5", "Run", title, lambda p: p.session.inference.run_or_cancel())
    yield from (conclude(key, said) for key, said in enumerate(get_args(Conclusion), 1))
    report = partial(action, tab="Report")
    yield report("note.type", "I", "Note", "Type in the note", lambda p: p.report.note.setFocus())
    yield report(
        *("report.impression", "Shift+T", "Impression", "Edit the impression"),
        lambda p: p.report.impression.setFocus(),
    )
    yield action(
        *("report.key-image", "K", "Key image", "Put the main view in the report"),
        lambda p: p.report.add_key_image(),
    )
    yield report(
        *("report.copy", "Ctrl+Shift+K", "Copy as text", "Copy the report as plain text"),
        lambda p: p.report.copy_text(),
    )
    yield action("note.leave", "Escape", "Leave", "Leave a text, or put the tool down", leave)
    yield action(
        *("review.sign", "Ctrl+Enter", "Sign…", "See what would be signed, and sign it"),
        lambda p: p.session.signing.request(),
    )
    yield read(
        *("review.withdraw", "Ctrl+Shift+Enter", "Withdraw", "Withdraw the signature"),
        lambda p: p.session.signing.withdraw(),
    )
    yield report(
        *("review.export", "Ctrl+Shift+E", "Export…", "Export the mask, tables and reports"),
        lambda p: p.report.export(),
    )
    yield action(
        *("figure.save", "Ctrl+G", "Figure…", "Draw this vote as a figure for a paper"),
        lambda p: p.mask_layers.ask_figure(),
    )
    yield action(
        *("review.send", "Ctrl+P", "Send…", "Send the signed read to a PACS"),
        lambda p: p.session.sending.request(),
    )
    yield action(
        *("pacs.search", "Ctrl+F", "PACS…", "Search a PACS, or set one up"),
        lambda p: p.pacs.search(),
    )
    yield action(
        *("pacs.series", "Ctrl+Shift+F", "Series…", "Open another series of this PACS study"),
        lambda p: p.session.pacs.choose_series(),
    )
    yield action(
        *("review.compare", "V", "Next disagreement"),
        "Go to the next disagreement with another reader",
        lambda p: p.comparison.step(),
        tab="Compare",
    )
    yield read(
        *("worklist.next", "Ctrl+PageDown", "Next study", "Open the next study that is not signed"),
        lambda p: p.session.worklist.open_next(),
    )
    yield read(
        *("worklist.previous", "Ctrl+PageUp", "Previous study", "Open the previous study"),
        lambda p: p.session.worklist.open_previous(),
    )
    yield action(
        *("reader.change", "Shift+U", "Reader", "Hand over to another reader"),
        lambda p: p.ask_reader(),
    )
    yield action(
        *("reader.blind", "Ctrl+B", "Blind"),
        "Blind mode: hide the votes until a first impression",
        lambda p: p.session.set_blind(not p.session.blind),
        on=lambda p: p.session.blind,
    )
    yield action(
        *("patient.hide", "Shift+I", "Hide ID", "Hide who the patient is, for teaching"),
        lambda p: p.session.set_anonymous(not p.session.anonymous),
        on=lambda p: p.session.anonymous,
    )
    yield action("keys.show", "F1", "Keys", "List the keys, or change one", lambda p: p.show_keys())


def _views() -> Iterator[Action[..., None]]:
    action = partial(_action, _VIEWS)

    def window(key: int, name: str) -> Action[..., None]:
        return action(
            *(f"window.{name.lower()}", str(key), name),
            "{} window: level {}, width {}".format(name, *WINDOWS[name]),
            lambda p: p.session.view.set_window(limits(name)),
            on=lambda p: p.session.view.window_name == name,
        )

    title = "Go one slice towards the head"
    yield action("slice.up", "Up", "Up", title, lambda p: p.session.view.step(1))
    title = "Go one slice towards the feet"
    yield action("slice.down", "Down", "Down", title, lambda p: p.session.view.step(-1))
    for name, key, way in (("up", "PageUp", 10), ("down", "PageDown", -10)):
        yield action(
            *(f"slice.fast-{name}", key, name.title(), f"Go ten slices {name}"),
            lambda p, way=way: p.session.view.step(way),
        )
    yield from (window(key, name) for key, name in enumerate(WINDOWS, 1))
    yield action(
        *("view.overlays", "H", "Hide", "Hide all overlays, or show them again"),
        lambda p: p.session.view.set_overlays_hidden(not p.session.view.overlays_hidden),
        on=lambda p: p.session.view.overlays_hidden,
    )
    yield action(
        *("view.mip", "M", "MIP", "Show the maximum over a slab (MIP)"),
        lambda p: p.session.view.set_mip(not p.session.view.mip),
        on=lambda p: p.session.view.mip,
    )
    for name, key, way in (("thinner", "9", -1), ("thicker", "0", 1)):
        yield action(
            *(f"view.mip-{name}", key, name.title(), f"Make the slab {name}"),
            lambda p, way=way: p.session.view.step_slab(way),
        )
    layouts: dict[Layout, str] = {
        "large": "One large and two small",
        "equal": "Three equal views",
        "single": "One view",
        "artery": "Along and across the artery",
    }
    for digit, (layout, label) in enumerate(layouts.items(), 5):
        yield action(
            *(f"layout.{layout}", str(digit), label, f"Layout: {label.lower()}"),
            lambda p, layout=layout: p.session.view.set_layout(layout),
        )
    yield action(
        *("view.napari", "Shift+N", "Layers", "Show or fold napari's layer list and controls"),
        lambda p: p.toggle_chrome(),
        on=lambda p: not p.canvas.chrome.folded,
    )
    yield action(
        *("view.3d", "D", "3D", "Show the clots in the arteries, in 3D"),
        lambda p: p.session.view.set_3d(not p.session.view.in_3d),
        on=lambda p: p.session.view.in_3d,
    )
    title = "Show the next plane in the main view"
    yield action("view.plane", "Q", "Plane", title, lambda p: p.session.view.next_plane())
    title = "Fit the thorax into every view"
    yield action("view.fit", "W", "Fit", title, lambda p: p.session.view.fit())


def _failures() -> Iterator[Action[..., None]]:
    hunt = partial(_action, "Failures", tab="Hunt")
    yield hunt(
        *("hunt.next", "F", "Lesion ▸", "Go to the next missed or false lesion"),
        lambda p: p.hunt.table.step(1),
    )
    yield hunt(
        *("hunt.previous", "Shift+F", "◂ Lesion", "Go to the previous missed or false one"),
        lambda p: p.hunt.table.step(-1),
    )
    yield hunt(
        *("hunt.next-slice", "G", "Slice ▸", "Go to the next failed slice, towards the head"),
        lambda p: p.session.hunt.step_slice(1),
    )
    yield hunt(
        *("hunt.previous-slice", "Shift+G", "◂ Slice"),
        "Go to the next failed slice, towards the feet",
        lambda p: p.session.hunt.step_slice(-1),
    )
    yield hunt(
        "hunt.kind", "Y", "Kind", "Filter by missed or false", lambda p: p.hunt.kind.advance()
    )
    yield hunt("hunt.size", "T", "Size", "Filter by size", lambda p: p.hunt.stratum.advance())
    yield hunt("hunt.tag", "F2", "Tag…", "Tag the chosen failure", lambda p: p.hunt.ask_tag())
    yield hunt("hunt.by-tag", "Shift+F2", "Tag", "Filter by tag", lambda p: p.hunt.tag.advance())
