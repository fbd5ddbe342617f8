"""The runtime's environment variables. Each is read anew whenever it is asked for."""

import os

_NO = ("0", "false", "no", "off")


def switch(name: str, *, default: bool) -> bool:
    """Whether a variable is on: any value but a spelling of "no" is, and empty is as unset."""
    text = os.environ.get(name, "").strip().lower()
    return text not in _NO if text else default


def setting(name: str) -> str | None:
    """A variable's value, or None if it is unset or empty."""
    return os.environ.get(name) or None


def suggest(name: str, value: str) -> None:
    """Set a driver's variable, unless the user has."""
    os.environ[name] = setting(name) or value
