"""The entry point of the `trainsleuth` command."""

import gc
import io
import os
import sys


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    # Importing makes many objects and frees none, so collecting them is a tenth of a short run, wasted.
    gc.disable()
    # pydantic would search every installed package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from trainsleuth.cli.main import trainsleuth

    gc.freeze()
    # What survives one collection is nearly all kept until the answer is given.
    gc.set_threshold(50_000, 50)
    gc.enable()
    trainsleuth(prog_name="trainsleuth")


if __name__ == "__main__":
    main()
