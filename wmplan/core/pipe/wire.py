"""The messages on a pipe, and the loop that answers them in the child process.

The child runs this file as a script, so it may import only NumPy and the standard library, and has to work
from Python 3.8. A message is the length of a JSON header, the header, and the bytes of the arrays in it.
"""

from __future__ import annotations

import faulthandler
import importlib.util
import json
import math
import os
import struct
import sys
import traceback
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Callable, Container

if __name__ == "__main__":
    # Drop this file's folder, whose modules would shadow the user's, and add the working folder last.
    sys.path = [p for p in sys.path if os.path.realpath(p) != os.path.dirname(os.path.realpath(__file__))]
    sys.path.append(os.getcwd())

import numpy as np

_LENGTH = struct.Struct("<Q")
_NUMERIC = "biuf"


class Failure(NamedTuple):
    """An exception, as text."""

    kind: str  # the name of its class
    message: str
    trace: str  # the frames of the user's code, in Python's layout; empty if there are none


def describe(error: BaseException, own_files: Container[str]) -> Failure:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename not in own_files and "importlib" not in frame.filename
    ]
    return Failure(type(error).__name__, str(error).strip(), "".join(traceback.format_list(frames)))


def encode(value: Any) -> list[memoryview]:
    """Takes None, numbers, text and numeric arrays, nested in lists, tuples and dicts with text keys."""
    arrays: list[np.ndarray] = []

    def tagged(item: Any) -> Any:
        if item is None or isinstance(item, str) or type(item) in (bool, int, float):
            return item
        if isinstance(item, dict) and all(isinstance(key, str) for key in item):
            return {"dict": {key: tagged(entry) for key, entry in item.items()}}
        if isinstance(item, (list, tuple)):
            return {"list" if isinstance(item, list) else "tuple": [tagged(entry) for entry in item]}
        if isinstance(item, (np.ndarray, np.generic)) and item.dtype.kind in _NUMERIC:
            arrays.append(np.ravel(item))
            return {"array" if isinstance(item, np.ndarray) else "scalar": [item.dtype.str, item.shape]}
        raise TypeError(f"A {type(item).__name__} cannot be sent to another interpreter.")

    header = json.dumps(tagged(value)).encode()
    return [memoryview(_LENGTH.pack(len(header)) + header), *(x.view(np.uint8).data for x in arrays)]


def decode(read: Callable[[int], bytearray]) -> Any:
    """`read(n)` returns exactly n bytes."""

    def untagged(item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        ((tag, content),) = item.items()
        if tag == "dict":
            return {key: untagged(entry) for key, entry in content.items()}
        if tag in ("list", "tuple"):
            return (list if tag == "list" else tuple)(map(untagged, content))
        dtype = np.dtype(content[0])
        shape = content[1]
        if dtype.kind not in _NUMERIC:
            raise ValueError(f"An array of {dtype} is not allowed in a message.")
        array = np.frombuffer(read(dtype.itemsize * math.prod(shape)), dtype).reshape(shape)
        return array if tag == "array" else array[()]

    return untagged(json.loads(read(_LENGTH.unpack(read(_LENGTH.size))[0])))


def _serve(path: str, name: str, requests: int, replies: int) -> None:
    """Answers each (method, arguments) with ("result", value) or ("failure", Failure)."""
    faulthandler.enable()
    spec: Any = importlib.util.spec_from_file_location("_wmplan_served", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    served = getattr(module, name)()
    for descriptor in requests, replies:
        os.set_inheritable(descriptor, False)
    with open(requests, "rb") as incoming, open(replies, "wb") as outgoing:

        def read(count: int) -> bytearray:
            data = bytearray(count)
            if incoming.readinto(data) < count:
                sys.exit()
            return data

        reply = encode(("result", None))  # says that the child has started
        while True:
            outgoing.writelines(reply)
            outgoing.flush()
            method, arguments = decode(read)
            try:
                reply = encode(("result", getattr(served, method)(*arguments)))
            except Exception as error:
                reply = encode(("failure", describe(error, (__file__, path))))


if __name__ == "__main__":
    command, sys.argv = sys.argv[1:], sys.argv[:1]  # the user's module may parse the command line
    _serve(command[0], command[1], int(command[2]), int(command[3]))
