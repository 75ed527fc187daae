"""The windows for a PACS: the search, a server's form, the cache, and the question on sending."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from magicgui.widgets import (
    CheckBox,
    ComboBox,
    FileEdit,
    FloatSpinBox,
    LineEdit,
    Password,
    SpinBox,
    Widget,
)
from qtpy.QtCore import QObject, Qt
from qtpy.QtWidgets import QDialogButtonBox, QFormLayout, QLabel, QWidget

from napari_pe.io.pacs.records import Query
from napari_pe.io.pacs.servers import Server
from napari_pe.session.sending import SendFailure, SendRequest
from napari_pe.session.session import Session
from napari_pe.viewer.panels.dialogs import ConfirmationDialog, FormDialog
from napari_pe.viewer.panels.parts import say, set_tone, text
from napari_pe.viewer.signals import observe

_BLANK = Server(address="https://localhost")


class _RequestDialog(FormDialog):
    """A labelled form that stays open while its request is under way, and shows the reply."""

    def __init__(
        self,
        parent: QWidget,
        session: Session,
        words: tuple[str, str, str],
        fields: Sequence[Widget],
        submit: Callable[[], object],
    ):
        """`words` are the title, the prompt and the verb."""
        self.session, self.pacs, self._submit = session, session.pacs, submit
        super().__init__(parent, words[0], words[1], [], words[2], lambda: None)
        # napari's style sheet undoes the alignment of a magicgui container's labels.
        self._rows = QFormLayout()
        self.column.insertLayout(1, self._rows)
        self.form.hide()
        for field in fields:
            self._rows.addRow(
                QLabel("" if isinstance(field, CheckBox) else field.label), field.native
            )
        self.reply = text()
        self.column.insertWidget(self.column.count() - 1, self.reply)
        self._buttons = self.findChild(QDialogButtonBox)
        self._buttons.accepted.disconnect()
        self._buttons.accepted.connect(self._attempt)
        self.rejected.connect(self._cancel)
        observe(self._show_reply, self.pacs.changed)
        self.pacs.cancel()

    def add_button(self, label: str, tip: str, action: Callable[[], object]) -> Any:
        """Add a button beside Cancel."""
        button = self._buttons.addButton(label, QDialogButtonBox.ButtonRole.ResetRole)
        button.setAutoDefault(False)
        button.setToolTip(tip)
        button.clicked.connect(lambda: self.session.attempt(partial(self.pacs.attempt, action)))
        return button

    def _attempt(self) -> None:
        self.pacs.attempt(self._submit)

    def _cancel(self) -> None:
        self.pacs.cancel()

    def _show_reply(self) -> None:
        reply = self.pacs.reply
        said = self.session.explain(reply.error) if reply.error else reply.text
        covered = any(child.isVisible() for child in self.findChildren(_RequestDialog))
        say(self.reply, "" if covered else said or "Waiting for the answer…" * self.pacs.task.busy)
        set_tone(self.reply, "error" if reply.error else "")
        if self.isVisible():  # It only grows, so that no button leaves the mouse for nothing.
            needed = self.column.totalHeightForWidth(self.width())
            self.resize(self.width(), max(self.height(), needed))


class SearchDialog(_RequestDialog):
    """Which server to ask, and for what. The studies that match become the worklist."""

    def __init__(self, parent: QWidget, session: Session):
        self._servers = session.pacs.settings.servers
        name, last = session.pacs.last_search
        last = Query(date=last.date) if session.anonymous else last
        self.server = ComboBox(label="Server", choices=self._choices)
        self.date = _line("Date", last.date, "2026-03-31, today, yesterday, or FROM..TO")
        self.name = _line("Name", last.name, "The start of it, as in smi or smith, j")
        self.patient_id = _line("Patient ID", last.patient_id)
        self.accession = _line("Accession number", last.accession)
        fields = self.server, self.date, self.name, self.patient_id, self.accession
        words = "Open from a PACS", "The CT studies that match become the worklist.", "Search"
        super().__init__(parent, session, words, fields, self._search)
        self.add = self.add_button("Add server…", "Set up a PACS", partial(self._edit, new=True))
        self.edit = self.add_button("Edit…", "Change, test or remove this server", self._edit)
        self.cache = self.add_button("Cache…", "Limit or delete the fetched scans", self._tend)
        self._list_servers(name)

    def _choices(self, _: object) -> list[tuple[str, Server]]:
        return [(str(server), server) for server in self._servers]

    def _list_servers(self, chosen: str) -> None:
        settings = self.pacs.settings
        self._servers = settings.servers
        self.server.reset_choices()
        if server := settings.named(chosen):
            self.server.value = server
        for widget in (self.accept_button, self.edit, self.server.native):
            widget.setEnabled(bool(self._servers))
        (self.date.native if self._servers else self.add).setFocus()

    def _edit(self, *, new: bool = False) -> None:
        server = None if new else self.server.value
        ServerDialog(self, self.session, server, self._list_servers).open()

    def _tend(self) -> None:
        CacheDialog(self, self.session).open()

    def _search(self) -> None:
        query = Query(self.date.value, self.name.value, self.patient_id.value, self.accession.value)
        self.pacs.search(self.server.value, query, then=self.accept)


class ServerDialog(_RequestDialog):
    """A server's settings. Fields of another protocol are greyed, so that nothing moves."""

    def __init__(
        self, parent: QWidget, session: Session, old: Server | None, saved: Callable[[str], None]
    ):
        self._old, self._saved, was = old, saved, old or _BLANK
        hint = "https://HOST/dicom-web or dicom://AE@HOST:PORT"
        self.name = _line("Name", was.name, "What you call it")
        self.address = _line("Address", old.address if old else "", hint)
        logins = [("None", "none"), ("User and password", "password"), ("Token", "token")]
        self.login = ComboBox(label="Login", choices=logins, value=was.login)
        self.user = _line("User", was.user)
        self.secret = Password(label="Password or token", tooltip="It is kept in your keyring")
        self.secret.native.setPlaceholderText("Unchanged" if was.login != "none" else "")
        self.without_tls = CheckBox(
            text="Allow this login without TLS",
            value=was.login_without_tls,
            tooltip="Others on the network could then read it",
        )
        self.authority = _file("Certificate authority", was.authority, "The system's")
        self.certificate = _file("Our certificate", was.certificate, "None")
        self.own_title = _line("Our AE title", was.own_title, "The server must know it")
        port = was.move_port or 0
        self.move_port = SpinBox(label="C-MOVE port, 0 for C-GET", value=port, max=65535)
        self.timeout = FloatSpinBox(
            label="Timeout, s", value=was.timeout_seconds, min=0.1, max=3600, step=1
        )
        fields = (
            *(self.name, self.address, self.login, self.user, self.secret, self.without_tls),
            *(self.authority, self.certificate, self.own_title, self.move_port, self.timeout),
        )
        words = "Server", "Ask the administrator of the PACS for these.", "Save"
        super().__init__(parent, session, words, fields, self._save)
        self.test = self.add_button("Test", "Log in, and search for nobody", self._test)
        if old:
            self.remove = self.add_button("Remove", "Forget it and its login", self._remove)
        self.address.changed.connect(self._enable_fields)
        self.login.changed.connect(self._enable_fields)
        self.setMinimumWidth(600)
        self.reply.setMinimumHeight(3 * self.reply.fontMetrics().lineSpacing())
        room = self.reply.sizePolicy()
        room.setRetainSizeWhenHidden(True)
        self.reply.setSizePolicy(room)
        self._enable_fields()
        self.name.native.setFocus()

    def _applying(self) -> dict[Widget, bool]:
        scheme = self.address.value.strip().lower().partition(":")[0]
        dimse, tls = scheme in ("dicom", "dicoms"), scheme in ("https", "dicoms")
        login = "none" if dimse else self.login.value
        return {
            self.login: not dimse,
            self.user: login == "password",
            self.secret: login != "none",
            self.without_tls: login != "none" and scheme == "http",
            self.authority: tls,
            self.certificate: tls,
            self.own_title: dimse,
            self.move_port: dimse and not tls,
        }

    def _enable_fields(self) -> None:
        for field, applies in self._applying().items():
            for widget in (field.native, self._rows.labelForField(field.native)):
                widget.setEnabled(applies)
        self.pacs.cancel()

    def _server(self) -> Server:
        given = {
            "login": (self.login, self.login.value),
            "user": (self.user, self.user.value.strip()),
            "login_without_tls": (self.without_tls, self.without_tls.value),
            "authority": (self.authority, self.authority.line_edit.value.strip()),
            "certificate": (self.certificate, self.certificate.line_edit.value.strip()),
            "own_title": (self.own_title, self.own_title.value),
            "move_port": (self.move_port, self.move_port.value or None),
        }
        applying = self._applying()
        return Server.checked(
            name=self.name.value.strip(),
            address=self.address.value,
            timeout_seconds=self.timeout.value,
            **{name: value for name, (field, value) in given.items() if applying[field]},
        )

    def _test(self) -> None:
        self.pacs.test(self._server(), self.secret.value)

    def _save(self) -> None:
        self.pacs.save(self._old, self._server(), self.secret.value, then=self._finish)

    def _remove(self) -> None:
        self.pacs.save(self._old, None, "", then=self._finish)

    def _finish(self) -> None:
        self._saved(self.name.value.strip())
        self.accept()


class CacheDialog(_RequestDialog):
    """How much of the disk fetched scans may take."""

    def __init__(self, parent: QWidget, session: Session):
        limit = session.pacs.settings.cache_gb
        self.limit = FloatSpinBox(label="Limit, GB", value=limit, max=max(limit, 1e5), step=1)
        words = "Cache", "Past the limit, the scans that were used longest ago go.", "Save"
        super().__init__(parent, session, words, [self.limit], self._save)
        empty = partial(self.pacs.tend_cache, clear=True)
        self.clear = self.add_button("Empty it", "Delete the fetched scans. Reviews stay", empty)
        self.pacs.tend_cache()

    def _save(self) -> None:
        self.pacs.limit_cache(self.limit.value, then=self.accept)


class SendDialog(ConfirmationDialog):
    """Whose read is about to go to which server. It closes by itself if the read changes."""

    def __init__(self, parent: QWidget, session: Session, request: SendRequest):
        self._sending, self._request = session.sending, request
        self.server = ComboBox(choices=[(str(server), server) for server in request.servers])
        super().__init__(parent, "Send", "Send this read to the PACS?", [], "Send", self._confirm)
        self.column.insertLayout(1, rows := _table(request.facts))
        rows.addRow(text("Server", tone="faint"), self.server.native)
        self.stand_for(request, session.sending)

    def _confirm(self) -> None:
        self._sending.confirm(self._request, self.server.value)


class SendFailedDialog(FormDialog):
    """Why a read did not arrive. It takes no keys, as the reader may be typing at another study."""

    def __init__(self, parent: QWidget, session: Session, failure: SendFailure):
        again = partial(session.sending.send, failure.request, failure.server)
        super().__init__(parent, "Not sent", "This read was not sent.", [], "Send again", again)
        self.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)
        facts = {} if session.anonymous else {"Patient": failure.request.facts["Patient"]}
        self.column.insertLayout(1, _table(facts | {"Why": session.explain(failure.error)}))


class PacsWindows(QObject):
    """Opens these windows over a panel."""

    def __init__(self, panel: QWidget, session: Session):
        super().__init__(panel)
        self._panel, self._session = panel, session
        observe(self._ask_send, session.sending.changed)
        observe(self._tell_failure, session.sending.failed)

    def search(self) -> None:
        """Open the search, unless the settings cannot be read."""
        if self._session.attempt(lambda: self._session.pacs.settings):
            SearchDialog(self._panel, self._session).open()

    def _ask_send(self) -> None:
        if self._panel.isVisible() and (request := self._session.sending.pending):
            SendDialog(self._panel, self._session, request).open()

    def _tell_failure(self, failure: SendFailure) -> None:
        SendFailedDialog(self._panel, self._session, failure).show()


def _line(label: str, value: str, hint: str = "") -> LineEdit:
    field = LineEdit(label=label, value=value)
    field.native.setPlaceholderText(hint)
    return field


def _file(label: str, value: str, hint: str) -> FileEdit:
    field = FileEdit(label=label, tooltip="A PEM file")
    field.line_edit.value = value
    field.line_edit.native.setPlaceholderText(hint)
    field.choose_btn.native.setAutoDefault(False)
    return field


def _table(facts: dict[str, str]) -> QFormLayout:
    rows = QFormLayout()
    rows.setHorizontalSpacing(16)
    for name, value in facts.items():
        rows.addRow(text(name, tone="faint"), text(value, bold=name == "Patient"))
    return rows
