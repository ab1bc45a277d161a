"""Declares proto3 messages in private pools, so they never clash with TensorFlow's own.

protobuf is imported on the first call. Wrap a call of `define` in `functools.cache`.
"""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ogive._base.errors import InvalidArgumentError
from ogive._base.limits import MAX_MESSAGE_BYTES
from ogive._base.threads import importing


class Field(NamedTuple):
    """`kind` is a scalar type, such as "double", or another message of the same `define`."""

    number: int
    name: str
    kind: str
    repeated: bool = False
    oneof: str | None = None


def define(**messages: Sequence[Field]) -> SimpleNamespace:
    """Return the class of each message, as the attribute of that name."""
    with importing:
        from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="ogive.proto", package="ogive", syntax="proto3")
    for name, fields in messages.items():
        _declare(file.message_type.add(name=name), fields, messages)
    classes = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return SimpleNamespace(**{name: classes[f"ogive.{name}"] for name in messages})


def _declare(message: Any, fields: Sequence[Field], known: Mapping[str, object]) -> None:
    oneofs = list(dict.fromkeys(field.oneof for field in fields if field.oneof))
    for oneof in oneofs:
        message.oneof_decl.add(name=oneof)
    for field in fields:
        nested = field.kind in known
        message.field.add(
            name=field.name,
            number=field.number,
            label="LABEL_REPEATED" if field.repeated else "LABEL_OPTIONAL",
            type="TYPE_MESSAGE" if nested else f"TYPE_{field.kind.upper()}",
            type_name=f".ogive.{field.kind}" if nested else None,
            oneof_index=oneofs.index(field.oneof) if field.oneof else None,
        )


def check_size(n_bytes: int, argument: str) -> None:
    if n_bytes > MAX_MESSAGE_BYTES:
        raise InvalidArgumentError(f"{argument} is past protobuf's limit of 2 GiB for a message")


def parse(message_class: Any, data: object, argument: str) -> Any:
    """Return the message in `data`, or raise InvalidArgumentError naming `argument`."""
    with importing:
        from google.protobuf.message import DecodeError

    kind = message_class.DESCRIPTOR.name
    if isinstance(data, np.ndarray) and data.ndim == 0:
        data = data.item()
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidArgumentError(
            f"{argument} must be the bytes of a serialized {kind}, not {type(data).__name__}"
        )
    check_size(len(data), argument)
    try:
        return message_class.FromString(bytes(data))
    except (DecodeError, UnicodeDecodeError) as error:
        raise InvalidArgumentError(f"{argument} is not a serialized {kind}: {error}") from None
