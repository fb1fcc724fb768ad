"""CSV that a spreadsheet will not run."""

import pandas as pd

_FORMULA = r"[\s]*[=+\-@＝＋－＠]|[\t\r]"
_PLAIN_NUMBER = r"[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"


def safe_csv(frame: pd.DataFrame) -> bytes:
    """Text that would start a formula gets a leading apostrophe. Numbers such as -7 stay."""
    texts = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    safe = frame.copy()
    for name in texts:
        safe[name] = _disarm(frame[name].astype("str"))
    header = _disarm(pd.Series(frame.columns, dtype="str")).tolist()
    return bytes(safe.to_csv(index=False, header=header, lineterminator="\r\n").encode())


def _disarm(texts: pd.Series) -> pd.Series:
    risky = texts.str.match(f"(?:{_FORMULA})") & ~texts.str.fullmatch(_PLAIN_NUMBER)
    return texts.mask(risky, "'" + texts)
