"""Commands that are printed for the user to paste."""

import re
import shlex
import sys

_PLAIN_ON_WINDOWS = re.compile(r"[\w.:\\/+-]+")


def quoted(words: list[str]) -> str:
    """As this system's shell reads them."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(map(_quoted_for_windows, words))


def _quoted_for_windows(word: str) -> str:
    """Not `list2cmdline`, which leaves bare the & ( , and ; that cmd and PowerShell act on."""
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    # A backslash before a quotation mark would escape it.
    return '"' + re.sub(r"\\+$", r"\g<0>\g<0>", word.replace('"', '""')) + '"'
