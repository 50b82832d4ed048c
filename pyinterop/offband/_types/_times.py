"""The standard names for dates, times and zones."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import repeat
from operator import add, attrgetter, sub
from types import NoneType
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from offband._bytes._expect import expect, parts, within
from offband._errors import DecodeError, EncodeError, type_name
from offband._times import NanoDatetime, NanoTime, NanoTimedelta, StoredZone, _Nanoseconds

_SECOND = 10**9
_DAY = 86_400
_EPOCH = datetime(1970, 1, 1)
_EPOCH_DAY = _EPOCH.toordinal()
_FIRST_DAY, _LAST_DAY = date.min.toordinal() - _EPOCH_DAY, date.max.toordinal() - _EPOCH_DAY
_ZONE_KEY = re.compile(r"[\w+-]{1,64}(/[\w+-]{1,64}){0,3}", re.ASCII)


def describe(obj: Any) -> tuple[str, Any] | None:
    kind = type(obj)
    if kind is datetime or kind is NanoDatetime:
        seconds = (obj.toordinal() - _EPOCH_DAY) * _DAY + obj.hour * 3600 + obj.minute * 60 + obj.second
        return "datetime", [seconds, _nanoseconds(obj, obj.microsecond), obj.fold == 1, _describe_zone(obj.tzinfo, obj)]
    if kind is date:
        return "date", obj.toordinal() - _EPOCH_DAY
    if kind is time or kind is NanoTime:
        nanoseconds = (obj.hour * 3600 + obj.minute * 60 + obj.second) * _SECOND + _nanoseconds(obj, obj.microsecond)
        return "time", [nanoseconds, obj.fold == 1, _describe_zone(obj.tzinfo, None)]
    if kind is timedelta or kind is NanoTimedelta:
        return "timedelta", [obj.days * _DAY + obj.seconds, _nanoseconds(obj, obj.microseconds)]
    if kind is timezone or kind is ZoneInfo or kind is StoredZone:
        return "timezone", _describe_zone(obj, None)
    return None


def _nanoseconds(obj: Any, microseconds: int) -> int:
    return microseconds * 1000 + (obj.nanosecond if isinstance(obj, _Nanoseconds) else 0)


def _describe_zone(zone: Any, moment: datetime | None) -> list[Any] | None:
    if zone is None:
        return None
    if type(zone) is timezone:
        key, label = None, (*zone.__getinitargs__(), None)[1]  # type: ignore[attr-defined]
    elif type(zone) in (ZoneInfo, StoredZone) and zone.key:
        key, label = zone.key, getattr(zone, "label", None)
    else:
        raise EncodeError(
            f"a zone of type {type_name(type(zone))} has no portable form; "
            "use datetime.timezone, a zoneinfo.ZoneInfo that has a key, or allow_pickle=True"
        )
    offset = timedelta() if key and moment is None else zone.utcoffset(moment)
    if offset.microseconds or label == "":
        raise EncodeError(f"{zone!r} has an empty name, or an offset that is not whole seconds")
    return [offset.days * _DAY + offset.seconds, key, label]


@lru_cache(1024)
def _find_zone(key: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(key) if _ZONE_KEY.fullmatch(key) else None
    except (KeyError, ValueError, OSError, TypeError):
        return None


def _build_zone(stored: Any, wall: datetime | None = None) -> tzinfo:
    offset, key, label = parts(stored, 3)
    within(offset, 1 - _DAY, _DAY - 1)
    if "" in (expect(key, str, type(None)), expect(label, str, type(None))):
        raise DecodeError("a zone's key or label is empty")
    if key is None:
        if label is None:
            return timezone(timedelta(0, offset)) if offset else UTC
        return timezone(timedelta(0, offset), label)
    zone = _find_zone(key)
    if zone and label is None and (wall is None or zone.utcoffset(wall) == timedelta(0, offset)):
        return zone
    return StoredZone(None if wall is None else offset, key, label)


def _with_nanosecond(obj: Any, nanosecond: int) -> Any:
    obj.nanosecond = nanosecond
    return obj


def _datetime(stored: Any) -> Any:
    if type(stored) is int:
        stored = [*divmod(within(stored, -(2**63)), _SECOND), False, [0, None, None]]
    seconds, nanoseconds, fold, zone = parts(stored, 4)
    microseconds, rest = divmod(within(nanoseconds, 0, _SECOND - 1), 1000)
    moment = _EPOCH + timedelta(0, within(seconds, _FIRST_DAY * _DAY, (_LAST_DAY + 1) * _DAY - 1), microseconds)
    if expect(fold, bool):
        moment = moment.replace(fold=1)
    if zone is not None:
        moment = datetime.combine(moment, moment.time(), _build_zone(zone, moment))
    return _with_nanosecond(NanoDatetime.combine(moment, moment.timetz()), rest) if rest else moment


def _describe_datetimes(rows: list[datetime]) -> tuple[str, list[Any]] | None:
    """Returns the payloads of datetimes in a few bulk calls, or None unless all are naive or have one fixed offset."""
    zone = rows[0].tzinfo
    if zone is not None and type(zone) is not timezone:
        return None
    if any(row.fold or row.tzinfo is not zone for row in rows):
        return None
    spans = list(map(sub, rows, repeat(_EPOCH.replace(tzinfo=zone))))
    days, seconds, microseconds = (
        np.fromiter(map(attrgetter(part), spans), np.int64, len(rows)) for part in ("days", "seconds", "microseconds")
    )
    seconds += days * _DAY
    payloads: list[Any] = (seconds * _SECOND + microseconds * 1000).tolist() if zone is UTC else []
    if payloads and abs(seconds).max() < 2**63 // _SECOND:
        return "datetime", payloads
    stored = _describe_zone(zone, None)
    return "datetime", [
        [whole, part, False, stored]
        for whole, part in zip(seconds.tolist(), (microseconds * 1000).tolist(), strict=True)
    ]


def _build_datetimes(payloads: list[Any]) -> list[datetime] | None:
    """Builds datetimes in a few bulk calls. Returns None unless all are whole microseconds, and ints or naive."""
    try:
        if set(map(type, payloads)) == {int}:
            epoch, (seconds, nanoseconds) = _EPOCH.replace(tzinfo=UTC), np.divmod(np.array(payloads, np.int64), _SECOND)
        elif set(map(type, payloads)) == {list}:
            whole, rests, folds, zones = zip(*payloads, strict=True)
            if [set(map(type, part)) for part in (whole + rests, folds, zones)] != [{int}, {bool}, {NoneType}]:
                return None
            epoch, seconds, nanoseconds = _EPOCH, np.array(whole, np.int64), np.array(rests, np.int64)
            if any(folds) or not _FIRST_DAY * _DAY <= seconds.min() <= seconds.max() < (_LAST_DAY + 1) * _DAY:
                return None
        else:
            return None
    except (ValueError, OverflowError):
        return None
    if (nanoseconds % 1000).any() or not 0 <= nanoseconds.min() <= nanoseconds.max() < _SECOND:
        return None
    return list(map(add, repeat(epoch), (seconds * 10**6 + nanoseconds // 1000).astype("m8[us]").tolist()))


def _time(stored: Any) -> Any:
    nanoseconds, fold, zone = parts(stored, 3)
    microseconds, rest = divmod(within(nanoseconds, 0, _DAY * _SECOND - 1), 1000)
    wall = _EPOCH + timedelta(0, 0, microseconds)
    zone = None if zone is None else _build_zone(zone)
    clock = (NanoTime if rest else time)(
        wall.hour, wall.minute, wall.second, wall.microsecond, zone, fold=expect(fold, bool)
    )
    return _with_nanosecond(clock, rest) if rest else clock


def _timedelta(stored: Any) -> Any:
    seconds, nanoseconds = parts(stored, 2)
    within(seconds, timedelta.min.days * _DAY, (timedelta.max.days + 1) * _DAY - 1)
    microseconds, rest = divmod(within(nanoseconds, 0, _SECOND - 1), 1000)
    if rest:
        return _with_nanosecond(NanoTimedelta(0, seconds, microseconds), rest)
    return timedelta(0, seconds, microseconds)


ROW_DESCRIBERS = {datetime: _describe_datetimes}
ROW_BUILDERS = {"datetime": _build_datetimes}
BUILDERS: dict[str, Callable[[Any], Any]] = {
    "date": lambda days: date.fromordinal(within(days, _FIRST_DAY, _LAST_DAY) + _EPOCH_DAY),
    "time": _time,
    "datetime": _datetime,
    "timedelta": _timedelta,
    "timezone": _build_zone,
}
