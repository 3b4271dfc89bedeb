"""Runs the benchmarks that are named, or all, and prints a Markdown table. docs/speed.md has the method."""

import compileall
import sys
import tempfile
from pathlib import Path

import features
import gate
import models
import observing
import pages
import people
import rag
import sandbox
import scale
import start_up
import suite
import year

import everdict_dagster

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        start_up.start_up,
        features.every_feature,
        gate.auto_trials,
        gate.stopping_early,
        suite.whole_suite,
        models.model_judges,
        models.builtin_judges,
        models.function_judges,
        rag.rag_calls,
        observing.observed_calls,
        sandbox.code_judges,
        sandbox.relayed_judges,
        scale.million_scores,
        scale.ten_times_the_runs,
        scale.long_traces,
        scale.crowded_store,
        year.year_of_nights,
        people.judgments,
        pages.growing_store,
        pages.opening,
    )
}


def main(names: list[str]) -> None:
    if unknown := set(names) - BENCHMARKS.keys():
        raise SystemExit(f"Unknown: {', '.join(unknown)}. Known: {', '.join(BENCHMARKS)}.")
    # pip has done this for the peers, and does not for an editable install.
    compileall.compile_dir(Path(everdict_dagster.__file__).parent, quiet=1)
    print("| Work | Ours | Against | Ratio |\n|---|---|---|---|")
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            for result in BENCHMARKS[name](Path(folder)):
                print(f"| {result.work} | {result.ours} | {result.against} | {result.ratio} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
