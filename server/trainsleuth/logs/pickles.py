"""Loads a pickle that holds plain data, and refuses any other."""

import io
import pickle
import re
from typing import Any, NoReturn

from trainsleuth.logs.dumps import TooManyValuesError


def _counted(longest: int, padding: bytes = b"") -> bytes:
    """A pattern for a length, and then so many bytes."""
    return b"|".join(b"%s%s.{%d}" % (re.escape(bytes([length])), padding, length) for length in range(longest + 1))


# A run of the opcodes of numbers, short strings, lists, dicts and the memo. A memo index sizes an array, and integers
# of more than 8 bytes can be chosen to share a hash, so both are bounded.
_PLAIN = re.compile(
    rb"(?:[hqK].|[(\]}aesuN)\x88\x89\x94]|[rj]..[\x00-\x7f]\x00|M..|J.{4}|G.{8}|\x80[\x02-\x05]"
    rb"|X(?:%s)|\x8c(?:%s)|\x8a(?:%s)){1,64}+" % (_counted(255, rb"\x00\x00\x00"), _counted(255), _counted(8)),
    re.DOTALL,
)
# One byte can make an object of 64. A recorded call with 100 frames takes about 5 runs.
_MOST_RUNS = 200_000
_TUPLES = (pickle.TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3)
_CODE = (pickle.GLOBAL, pickle.STACK_GLOBAL, pickle.INST, pickle.OBJ, pickle.REDUCE, pickle.EXT1, pickle.BINPERSID)


class HoldsCodeError(ValueError):
    """The pickle asks for a class or a call."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise HoldsCodeError

    def persistent_load(self, pid: Any) -> list[Any]:
        return list(pid)


def load_plain(data: bytes) -> object:
    """Raises `ValueError` for anything but a whole pickle of plain data. Tuples come back as lists."""
    try:
        return _Unpickler(io.BytesIO(_screened(data))).load()
    except (pickle.UnpicklingError, EOFError, TypeError, AttributeError, IndexError, KeyError, OverflowError) as error:
        raise ValueError("not a whole pickle") from error


def _screened(data: bytes) -> bytes:
    parts, position = [], 0
    for _ in range(_MOST_RUNS):
        if plain := _PLAIN.match(data, position):
            parts.append(plain[0])
            position = plain.end()
            continue
        start = position
        opcode, position = data[start : start + 1], start + 1
        if opcode == pickle.STOP:
            return b"".join([*parts, opcode])
        if opcode == pickle.BINUNICODE:
            position += 4 + int.from_bytes(data[position : position + 4], "little")
            parts.append(data[start:position])
        elif opcode == pickle.FRAME:
            position += 8
        elif opcode in _TUPLES:
            # Hashing nested tuples can take for ever, so each is made a list, which cannot be a key.
            parts.append(opcode + pickle.BINPERSID)
        else:
            raise HoldsCodeError if opcode in _CODE else ValueError("not a whole pickle")
    raise TooManyValuesError
