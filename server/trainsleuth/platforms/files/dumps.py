"""Tells a dump that is data, or a failed attempt at one, from a log by how it begins."""

import re
from collections.abc import Iterable
from typing import AnyStr

from trainsleuth.errors import TrainsleuthError
from trainsleuth.logs.digest import Digest, Source
from trainsleuth.logs.dumps import AROUND_JSON

DUMP_MIB = 64
# The kinds of error that a dump is skipped with.
UNUSABLE = (
    *("damaged_dump", "unsafe_dump", "foreign_dump", "failed_dump"),
    *("dump_too_big", "dump_too_dense", "dump_without_rank"),
)

_HEAD = 4096
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_FLIGHT_KEYS = re.compile(rb"pg_config|pg_status|entries")
_JSON = re.compile(
    AROUND_JSON
    + r"""   (?: \[\s*+\{(?=.*"(?:owns_gil|os_thread_id)"\s*:)
             | \{\s*+"(?:comm_lib_version|entries|nccl_comm_state|nccl_version|pg_config|version)"
               (?:(?<=comm_lib_version")|(?=.*"(?:collective_seq_id|process_group|pg_config|pg_status)"\s*:)) )""",
    re.VERBOSE | re.DOTALL,
)
# Read as a log, py-spy's own refusal would pass for the job's error.
_SPY_FAILED = re.compile(
    r"Permission Denied(?:: Try running again|\s+It looks like you are running in a docker)"
    r"|Error: (?:Failed to (?:open process|get process executable|suspend process|find (?:a )?python|get stack traces)"
    r"|Unsupported version of Python)"
)


def is_pickle(head: bytes) -> bool:
    return _PICKLE.match(head) is not None


def is_json_dump(head: str) -> bool:
    return _JSON.match(head, 0, _HEAD) is not None


def is_failed_dump(head: str) -> bool:
    return _SPY_FAILED.match(head) is not None


def read_dump(source: Source, first: AnyStr, rest: Iterable[AnyStr]) -> Digest:
    """Bytes are a pickle, and text is JSON. Raises `TrainsleuthError` for anything but a whole dump."""
    if isinstance(first, bytes) and not _FLIGHT_KEYS.search(first, 0, _HEAD):
        raise TrainsleuthError("foreign_dump", path=source.name)
    pieces, size = [first], len(first)
    for piece in rest:
        pieces.append(piece)
        if (size := size + len(piece)) > DUMP_MIB * 2**20:
            raise TrainsleuthError("dump_too_big", path=source.name, limit_mib=DUMP_MIB)
    # Imported late, so that plain logs do not wait for its schemas to be built.
    from trainsleuth.logs.structured import digest_dump

    return digest_dump(source, first[:0].join(pieces))
