"""Text from a file: made safe to show, and matched as people would match it."""

import re
import unicodedata
from collections.abc import Iterable

# Control characters, marks that reverse the direction of writing, and what neither XML nor UTF-8 can hold.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]")


def printable(text: str) -> str:
    """One line that cannot steer a terminal, without spaces around it."""
    return unicodedata.normalize("NFC", UNPRINTABLE.sub(" ", text)).strip()


def spelling(text: str) -> str:
    """What is left of a word when letter case, width, word breaks and a final full stop are set aside."""
    words = unicodedata.normalize("NFKC", printable(text)).casefold().replace("_", " ").split()
    return " ".join(words).removesuffix(".")


def matching(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that is `name`, or failing that, the only one that is spelt like it."""
    alike = {other for other in names if other and spelling(other) == spelling(name)}
    return name if name in alike else alike.pop() if len(alike) == 1 else None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
