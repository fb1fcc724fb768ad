"""A column as seconds since 1970."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from canviz.arrays import Array
from canviz.errors import InputError
from canviz.tables.column import Column, as_text
from canviz.tables.values import by_distinct, numbers

DateOrder = Literal["day-first", "month-first"]
DAY = 86_400
YEAR = 365 * DAY
EARLIEST_EPOCH = 1e8  # 1973; smaller numbers are taken as a plain order
_SPREADSHEET_EPOCH = 25_569  # 1 January 1970, in a spreadsheet's count of days
_COMPACT_DATES = {
    8: "%Y%m%d",
    10: "%Y%m%d%H",
    12: "%Y%m%d%H%M",
    14: "%Y%m%d%H%M%S",
    17: "%Y%m%d%H%M%S%f",
}
_TIME_OF_DAY = (
    r"(?i)T?(?P<early>[上下]午)?\s*(?P<hour>\d{1,2})[:时](?P<minute>\d\d)分?"
    r"(?::?(?P<second>\d\d(?:[.,]\d+)?)秒?)?\s*(?P<late>[ap]\.?m\.?)?\s*(?:Z|UTC|GMT)?"
    r"(?:(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?"
)
_YEAR_LAST = r"^(\d{1,2})[/. -]+(\d{1,2})[/. -]+(\d{4}|\d{2})$"


@dataclass(frozen=True)
class Times:
    seconds: Array  # NaN where a cell is not a time
    clock: bool  # dates, not just an order


def parse_times(column: Column, order: DateOrder | None) -> Times:
    """Typed times, epochs, or any one spelling of a date. `order` settles 02/03/2024."""
    cells = column.array
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return Times(_seconds(cells.to_numpy(zero_copy_only=False)), True)
    present = np.flatnonzero(cells.is_valid())
    sample = column.take(present[:: len(present) // 1_000 + 1]).texts.dropna()
    if sample.str.fullmatch(r"-?[\d,' ]+([.,]\d+)?([eE]\+?\d+)?").mean() > 0.5:
        return _from_numbers(column, sample)
    spelt = as_text(cells)
    for kind in (pa.timestamp("us"), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        try:  # ISO 8601 throughout is the usual case, and many times faster
            return Times(_seconds(spelt.cast(kind).to_numpy(zero_copy_only=False)), True)
        except pa.ArrowInvalid:
            continue
    return Times(by_distinct(column, lambda texts: _from_text(texts, order, column)), True)


def is_time_of_day(column: Column) -> bool:
    texts = column.texts.dropna()
    packed = (
        texts.str.fullmatch(r"[012]?\d?([0-5]\d){2}|[0-5]?\d{1,3}").all()
        and (texts.str.len() >= 5).mean() > 0.5
    )
    return bool(packed or texts.head(200).str.fullmatch(_TIME_OF_DAY).mean() > 0.9)


def wild(times: Times) -> Array:
    """Dates that lie further from the bulk than a year and than ten times its span."""
    if not times.clock or np.isnan(times.seconds).all():
        return np.zeros(len(times.seconds), bool)
    low, high = np.nanquantile(times.seconds, [0.005, 0.995], method="nearest")
    margin = max(YEAR, 10 * (high - low))
    return np.asarray((times.seconds < low - margin) | (times.seconds > high + margin))


def _seconds(moments: Array | pd.Series) -> Array:
    since = np.asarray(moments, "datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(since / np.timedelta64(1, "s"))


def _from_numbers(column: Column, sample: pd.Series) -> Times:
    if sample.str.fullmatch(r"\d[.,]\d{1,5}[eE]\+1\d").mean() > 0.9:
        raise InputError(
            f"Column {column.name!r}: times such as {sample.iloc[0]} were rounded when the file "
            "was saved, so their order is lost. Export the column as text."
        )
    sample = sample.str.replace(" ", "")
    layout = _COMPACT_DATES.get(int(sample.str.len().median()))
    if layout:
        years = pd.to_datetime(sample, format=layout, errors="coerce").dt.year
        if years.between(1971, 2099).mean() > 0.95:
            spelt = column.texts.str.replace(" ", "")
            return Times(_seconds(pd.to_datetime(spelt, format=layout, errors="coerce")), True)
    try:
        values = column.array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        values = numbers(column, None)
    values = np.where(np.isfinite(values), values, np.nan)
    usual = np.nanmedian(values)
    if usual >= EARLIEST_EPOCH:
        for _ in ("milliseconds", "microseconds", "nanoseconds"):
            values[values >= EARLIEST_EPOCH * 1_000] /= 1_000
        return Times(values, True)
    if (
        30_000 < usual < 60_000
        and np.nanmin(values) > _SPREADSHEET_EPOCH
        and (values % 1 > 0).any()
    ):
        return Times(np.round((values - _SPREADSHEET_EPOCH) * DAY), True)
    return Times(values, False)


def _from_text(texts: pd.Series, order: DateOrder | None, column: Column) -> Array:
    """The date and the time of day apart: a log has few distinct dates, in any spelling."""
    texts = texts.str.replace("[\u00a0\u202f]", " ", regex=True)
    texts = texts.str.replace(r"(/\d{4}):", r"\1 ", regex=True)  # a web server's log
    texts = texts.str.replace(r"(\d{4} \d\d?)\.(\d\d)$", r"\1:\2", regex=True)
    cells = pa.array(texts)
    found = pa.Table.from_struct_array(pc.extract_regex(cells, _TIME_OF_DAY)).to_pandas()
    hour, minute, second, zone_hours, zone_minutes = (
        np.nan_to_num(numbers(Column.of(found[part].str.replace(",", ".")), "point"))
        for part in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    half = (found["early"] + found["late"]).fillna("").str.lower()
    hour = np.where(half == "", hour, hour % 12 + 12 * half.str.match("p|下"))
    zone = np.where(found["sign"] == "-", -1, 1) * (zone_hours * 3_600 + zone_minutes * 60)
    dates = pc.utf8_trim(pc.replace_substring_regex(cells, _TIME_OF_DAY, " "), " ,")
    days = by_distinct(Column.of(dates), lambda found: _dates(found, order, column))
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    return np.asarray(np.where(valid, days + hour * 3_600 + minute * 60 + second - zone, np.nan))


def _dates(texts: pd.Series, order: DateOrder | None, column: Column) -> Array:
    texts = texts.str.replace("[年月]", "-", regex=True).str.replace("日", "")
    parts = texts.str.extract(_YEAR_LAST).dropna()
    if (
        len(parts)
        and (parts[2].str.len() == 2).all()
        and parts[2].nunique() > 3 * parts[0].nunique()
    ):
        parts, order = parts[[2, 1, 0]].set_axis([0, 1, 2], axis=1), "day-first"  # the year leads
    if len(parts):
        first, second = (parts[number].astype(int) for number in (0, 1))
        order = order or _date_order(first, second, texts, column)
        day, month = (parts[0], parts[1]) if order == "day-first" else (parts[1], parts[0])
        century = np.where(parts[2].astype(int) < 70, "20", "19")
        year = parts[2].where(parts[2].str.len() == 4, century + parts[2])
        spelt = pd.to_datetime(year + "-" + month + "-" + day, format="%Y-%m-%d", errors="coerce")
        texts = texts.mask(texts.index.isin(parts.index), spelt.dt.strftime("%Y-%m-%d"))
    # Without a day and a year, the parser would fill in today's.
    complete = texts.where(texts.str.contains(r"\d.*\D.*\d\d|\d{8}"))
    moments = pd.to_datetime(complete, format="mixed", errors="coerce", utc=True)
    return _seconds(moments.dt.tz_localize(None).where(moments.dt.year > 1))


def _date_order(first: pd.Series, second: pd.Series, texts: pd.Series, column: Column) -> DateOrder:
    day_first, month_first = first > 12, second > 12
    if day_first.any() != month_first.any() or (first == second).all():
        return "day-first" if day_first.any() else "month-first"
    example = texts[(first != second).idxmax()]
    problem = f"{example} could be day-first or month-first"
    if day_first.any():
        example = texts[day_first.idxmax()]
        problem = f"{example} is day-first, but {texts[month_first.idxmax()]} is month-first"
    line = column.texts.str.contains(example, regex=False).idxmax()
    raise InputError(
        f"Column {column.name!r}, line {line}: {problem}. "
        "Set --date-order day-first or --date-order month-first."
    )
