"""Passwords and tokens, which lie in the system's keyring or the environment, and in no file."""

import os
from contextlib import suppress

import keyring
from keyring.errors import KeyringError

from napari_pe.base.errors import ActionError
from napari_pe.base.software import NAME
from napari_pe.io.pacs.servers import PASSWORD_VARIABLE, TOKEN_VARIABLE, Server

_VARIABLES = {"password": PASSWORD_VARIABLE, "token": TOKEN_VARIABLE}
_SAFE_PRIORITY = 1
"""keyring ranks a backend that keeps secrets in a plain file, or nowhere, below this."""


def secret_of(server: Server) -> str:
    """Return a server's password or token: the keyring's, or else the environment's."""
    if server.login == "none":
        return ""
    secret, variable = None, _VARIABLES[server.login]
    if server.name:
        with suppress(KeyringError):
            secret = keyring.get_password(NAME, _account(server))
    if secret := secret or os.environ.get(variable):
        return secret
    raise ActionError(
        f"There is no {server.login} for {server}. Enter it in its form, or set {variable}."
    )


def keep_secret(server: Server, secret: str) -> None:
    """Put a server's password or token in the keyring."""
    with suppress(KeyringError):
        if keyring.get_keyring().priority >= _SAFE_PRIORITY:
            keyring.set_password(NAME, _account(server), secret)
            return
    raise ActionError(
        f"There is no unlocked keyring to keep the {server.login} in. "
        f"Leave it empty, and set {_VARIABLES[server.login]} before you start napari-pe."
    )


def forget_secret(server: Server, *, unless_used_by: tuple[Server, ...] = ()) -> None:
    """Take a server's password or token out of the keyring, if it is there."""
    if server.login != "none" and _account(server) not in map(_account, unless_used_by):
        with suppress(KeyringError):
            keyring.delete_password(NAME, _account(server))


def _account(server: Server) -> str:
    """A secret belongs to its address, so a changed address is never sent the old one's."""
    return f"{server.user if server.login == 'password' else server.login} at {server.address}"
