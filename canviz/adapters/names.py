"""Names for users' models: words in any script, and nothing that a page could read as markup."""

import re
import unicodedata
from collections.abc import Iterable

DEFAULT_NAME = "my-model"
MAX_LENGTH = 40


def is_model_name(name: str) -> bool:
    """Whether it is letters and digits, with single hyphens or underscores between them."""
    return isinstance(name, str) and 0 < len(name) <= MAX_LENGTH and name == _plain(name)


def model_names(stems: Iterable[str]) -> dict[str, str]:
    """A name for the model of each stem, such as `prod_v2` in `prod_v2_score`. No two are alike.

    A name is in lower case, with hyphens. Stems that would then be one keep their underscores,
    and those that are still one are numbered.
    """
    plain = {stem: _plain(_plain(stem.lower())[:MAX_LENGTH]) or DEFAULT_NAME for stem in stems}
    usual = [name.replace("_", "-") for name in plain.values()]
    names: dict[str, str] = {}
    for (stem, spelt), hyphenated in zip(plain.items(), usual, strict=True):
        name = wanted = hyphenated if usual.count(hyphenated) == 1 else spelt
        number = 1
        while name in names.values() or (number > 1 and name in usual):
            number += 1
            name = f"{_plain(wanted[: MAX_LENGTH - 4])}-{number}"
        names[stem] = name
    return names


def _plain(text: str) -> str:
    # Marks are the vowels of many scripts, and `\w` leaves them out.
    kept = (c if c == "_" or unicodedata.category(c)[0] in "LMN" else "-" for c in text)
    return re.sub(r"[-_]{2,}", "-", "".join(kept)).strip("-_")
