"""The `everdict` command. Commands import the rest of the package when they run, so that `--help` is quick."""

import os
import sys

from everdict_dagster.cli import garbage


def main() -> None:
    garbage.collect_rarely()
    # Once NumPy is imported, a thread on each core would spin for a tenth of a second, waiting for work.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    from everdict_dagster.cli import app

    app.handle_interruptions()
    sys.exit(app.run(sys.argv[1:]))
