"""The serialization family: a value travels between Dask's processes as frames that were never copied."""

from typing import Any

from distributed.protocol.serialize import register_serialization_family

from offband import EncodeError, dumps, loads


def register() -> None:
    register_serialization_family("offband", _dumps, _loads)


def _dumps(obj: object) -> tuple[dict[str, Any], list[Any]]:
    buffers: list[Any] = []
    try:
        blob = dumps(obj, buffer_callback=buffers.append)
    except EncodeError as error:
        raise NotImplementedError(str(error)) from None  # Dask then tries the next family
    return {}, [blob, *(buffer.raw() for buffer in buffers)]


def _loads(_header: dict[str, Any], frames: list[Any]) -> Any:
    return loads(frames[0], buffers=frames[1:])
