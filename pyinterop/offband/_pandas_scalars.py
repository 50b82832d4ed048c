"""pandas' scalars, date offsets and time zones."""

import datetime as dt
import zoneinfo
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from offband._errors import EncodeError
from offband._values import Named

Fields: TypeAlias = dict[str, Any]
Description: TypeAlias = tuple[str, Fields]

VERSION = tuple(int(part) for part in pd.__version__.split(".")[:2])
UNITS = ("s", "ms", "us", "ns")
# The library that pandas takes a zone from when it is given a name.
_PREFERRED = "zoneinfo" if VERSION >= (3, 0) else "pytz"
_OFFSETS = {name: getattr(pd.offsets, name) for name in pd.offsets.__all__ if name not in ("BaseOffset", "Tick")}


def describe_zone(tz: Any) -> Fields:
    """Returns the `zone` and `library` of a tzinfo."""
    if tz is None:
        return {}
    if type(tz) is dt.timezone:
        return {"zone": tz}
    library, kind = type(tz).__module__.partition(".")[0], type(tz).__name__
    key = None
    if library == "zoneinfo":
        key = tz.key
    elif library == "pytz":
        if (key := tz.zone) is None:
            return {"zone": dt.timezone(tz.utcoffset(None)), "library": library}
    elif library == "dateutil" and kind == "tzutc":
        return {"zone": dt.UTC, "library": library}
    elif library == "dateutil" and kind == "tzoffset":
        offset, label = tz.utcoffset(None), tz.tzname(None)
        return {"zone": dt.timezone(offset, label) if label else dt.timezone(offset), "library": library}
    elif library == "dateutil" and kind == "tzfile":
        from dateutil.tz import gettz

        name = tz._filename.rpartition("zoneinfo/")[2]
        key = name if not name.startswith(("/", ".")) and gettz(name) == tz else None
    if key is None:
        raise EncodeError(f"the time zone {tz!r} has no IANA name or fixed offset")
    return {"zone": Named("timezone", [0, key, None]), "library": "" if library == _PREFERRED else library}


def build_zone(fields: Fields) -> Any:
    zone: Any = fields.get("zone")
    library = fields.get("library")
    if zone is None:
        return None
    if type(zone) not in (dt.timezone, zoneinfo.ZoneInfo):
        raise ValueError("the zone is not a timezone")
    key = getattr(zone, "key", None)
    match library or (_PREFERRED if key else "zoneinfo"):
        case "zoneinfo":
            return zone
        case "pytz":
            import pytz

            return pytz.timezone(key) if key else pytz.FixedOffset(zone.utcoffset(None) // dt.timedelta(minutes=1))
        case "dateutil":
            from dateutil import tz

            if key:
                return tz.gettz(key) or zone
            offset, label = (*zone.__getinitargs__(), None)[:2]  # tzname would make a label up
            return tz.tzoffset(label, offset) if offset or label else tz.UTC
    raise ValueError(f"unknown time zone library {library!r:.40}")


def _describe_offset(offset: Any) -> Description:
    options = dict(offset.kwds)
    if type(offset) is pd.offsets.Easter and options == pd.offsets.Easter().kwds:
        options = {}  # pandas 2 does not know its one option
    calendar = options.pop("calendar", None)  # made from the other options, unless it was given instead of them
    fields = {"kind": type(offset).__name__, "n": offset.n, "normalize": offset.normalize, "options": options}
    if calendar is not None:
        rebuilt = _offset(fields).calendar
        if not np.array_equal(rebuilt.weekmask, calendar.weekmask):
            options["weekmask"] = "".join("01"[day] for day in calendar.weekmask.tolist())
        if not np.array_equal(rebuilt.holidays, calendar.holidays):
            options["holidays"] = tuple(calendar.holidays)
        if _offset(fields) != offset:
            raise EncodeError("give this offset a weekmask and holidays instead of a numpy.busdaycalendar")
    return "pandas.offset", fields


def _offset(fields: Fields) -> Any:
    if fields["kind"] not in _OFFSETS:
        raise ValueError(f"unknown date offset {fields['kind']!r:.40}")
    options = fields.get("options") or {}
    return _OFFSETS[fields["kind"]](n=fields["n"], normalize=bool(fields.get("normalize")), **options)


def _count(time: Any) -> Fields:
    return {"value": int(time.asm8.view(np.int64)), "unit": time.unit}


def _describe_timestamp(time: Any) -> Description:
    fields = _count(time) | describe_zone(time.tzinfo)
    if time.fold and time.tzinfo is None:
        fields["fold"] = True
    return "pandas.timestamp", fields


def _numpy_time(kind: Any, fields: Fields) -> Any:
    if fields["unit"] not in UNITS or type(fields["value"]) is not int:
        raise ValueError("a pandas time must be an int count of s, ms, us or ns")
    return kind(fields["value"], fields["unit"])


def _timestamp(fields: Fields) -> Any:
    time = pd.Timestamp(_numpy_time(np.datetime64, fields))
    if (zone := build_zone(fields)) is not None:
        return time.tz_localize(dt.UTC).tz_convert(zone)
    return time.replace(fold=1) if fields.get("fold") else time


DESCRIBERS: dict[type, Callable[[Any], Description]] = {
    type(pd.NA): lambda _: ("pandas.na", {}),
    type(pd.NaT): lambda _: ("pandas.nat", {}),
    pd.Timestamp: _describe_timestamp,
    pd.Timedelta: lambda x: ("pandas.timedelta", _count(x)),
    pd.Period: lambda x: ("pandas.period", {"ordinal": x.ordinal, "freq": x.freqstr}),
    pd.Interval: lambda x: ("pandas.interval", {"left": x.left, "right": x.right, "closed": x.closed}),
    **dict.fromkeys(_OFFSETS.values(), _describe_offset),
}

BUILDERS: dict[str, Callable[[Any], object]] = {
    "pandas.na": lambda _: pd.NA,
    "pandas.nat": lambda _: pd.NaT,
    "pandas.timestamp": _timestamp,
    "pandas.timedelta": lambda fields: pd.Timedelta(_numpy_time(np.timedelta64, fields)),
    "pandas.period": lambda fields: pd.Period(ordinal=fields["ordinal"], freq=fields["freq"]),
    "pandas.interval": lambda fields: pd.Interval(fields["left"], fields["right"], fields["closed"]),
    "pandas.offset": _offset,
}
