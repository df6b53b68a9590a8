"""This module hides the passwords and signatures of URLs in text that is shown or stored."""

import re

# A `Path` turns the two slashes after a scheme into one, and users may forget the scheme.
_SCHEME = r"(?:\w://|\b(?:s3|gs|hf|https?):/(?!/))"
_HOST = r"(?:[\w.-]{1,255}:\d{1,5}\b|[\w.-]{1,255}\.\w{1,63}/)"
_LOGIN = re.compile(rf"({_SCHEME})(?:[^\s/:@]*+:(?!\d+/)\S{{0,2048}}|[^\s/]*)@", re.IGNORECASE)
_BARE_LOGIN = re.compile(rf"(?<![^\s/'\"(=])[\w.%+@-]++:[^\s/]{{1,2048}}@(?={_HOST})")
_ADDRESS = re.compile(rf"{_SCHEME}|(?<![\w.-]){_HOST}", re.IGNORECASE)
_QUERY = re.compile(r"\?(?=[\w%])\S*[^\s'\").,:]")


def redact(text: str) -> str:
    """Return `text` with the login and the query of each URL in it replaced by `***`."""
    if "@" in text:
        text = _BARE_LOGIN.sub("***@", _LOGIN.sub(r"\1***@", text))
    if "?" in text and (address := _ADDRESS.search(text)):
        # A file's name may have spaces, so its query need not be in the same word as its host.
        text = text[: address.end()] + _QUERY.sub("?***", text[address.end() :])
    return text
