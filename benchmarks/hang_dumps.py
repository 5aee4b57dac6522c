"""Times `trainsleuth logs` on the dumps of a hung job of 1,000 and of 10,000 ranks, one of which is elsewhere.

    python benchmarks/hang_dumps.py [--ranks 1000 10000]

The dumps are synthetic: a main thread of 65 frames and a helper thread, or 50 Flight Recorder entries.
"""

import argparse
import json
import resource
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from log_speed import TRAINSLEUTH, measure

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.support import dumps

LAYERS = [(f"forward_{depth}", "torch/nn/modules/module.py", 1700 + depth) for depth in range(60)]
WAITING = [*dumps.ALL_REDUCE[:2], *LAYERS, *dumps.ALL_REDUCE[2:]]
STUCK = 417


def stack(rank: int) -> list[tuple[str, str, int]]:
    return dumps.LOADING if rank == STUCK else WAITING


def in_files(name: str, dump: Callable[[list[tuple[str, str, int]], int], str]) -> Callable[[Path, int], None]:
    def write(folder: Path, ranks: int) -> None:
        for rank in range(ranks):
            (folder / name.format(rank)).write_text(dump(stack(rank), 100 + rank), encoding="utf-8")

    return write


def in_one_file(folder: Path, ranks: int) -> None:
    text = "".join(f"RANK={rank}\n{dumps.py_spy(stack(rank))}" for rank in range(ranks))
    (folder / "all.txt").write_text(text, encoding="utf-8")


def in_logs(folder: Path, ranks: int) -> None:
    for first in range(0, ranks, 8):
        lines = (
            f"2026-03-02T10:00:00.{rank:06}Z [rank{rank}]: {line}\n"
            for rank in range(first, first + 8)
            for line in dumps.faulthandler(stack(rank), rank).splitlines()
        )
        (folder / f"worker-{first // 8}.log").write_text("".join(lines), encoding="utf-8")


def flight_records(folder: Path, ranks: int) -> None:
    late, waiting = (dumps.flight(dumps.calls(49, *more), {"0": range(ranks)}) for more in ((), ("all_reduce",)))
    for rank in range(ranks):
        (folder / f"trace_{rank}").write_bytes(late if rank == STUCK else waiting)


FORMS = {
    "py-spy, a file a rank": in_files("rank{}.txt", dumps.py_spy),
    "py-spy, one file": in_one_file,
    "py-spy JSON": in_files("rank{}.json", dumps.py_spy_json),
    "faulthandler, a file a rank": in_files("rank{}.txt", dumps.faulthandler),
    "faulthandler, in prefixed logs": in_logs,
    "Flight Recorder pickles": flight_records,
}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="+", default=[1000, 10_000])
    arguments = parser.parse_args()
    print("| dumps | ranks | MB | time | CPU | memory |\n|---|---|---|---|---|---|")
    for name, write in FORMS.items():
        for ranks in arguments.ranks:
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder), ranks)
                megabytes = sum(path.stat().st_size for path in Path(folder).iterdir()) / 10**6
                before = cpu_seconds()
                seconds, memory, output = measure([*TRAINSLEUTH, folder], 1)
            if (json.loads(output)["culprit"] or {}).get("rank") != STUCK:
                sys.exit(f"wrong verdict on {name}: {json.loads(output)['summary']}")
            figures = f"{seconds:.1f} s | {cpu_seconds() - before:.1f} s | {memory:.0f} MB"
            print(f"| {name} | {ranks:,} | {megabytes:.0f} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
