"""A script: math-verify, answering one JSON line with another. It ends when its input does, or at a deadline."""

import faulthandler
import json
import logging
import sys
from typing import Any


def _parsed(latex: str) -> Any:
    from math_verify import LatexExtractionConfig, parse

    found = parse(f"$\\boxed{{{latex}}}$", [LatexExtractionConfig()], "no_fallback", "first_match", None)
    return found[0] if found else None


def _compare(expected: str, given: str, tolerance: float) -> bool | str:
    """Or the text that could not be read."""
    from math_verify import verify

    wanted, found = _parsed(expected), _parsed(given)
    if wanted is None or found is None:
        return expected if wanted is None else given
    if all(getattr(side, "is_number", False) for side in (wanted, found)):
        gap, size = abs((wanted - found).evalf(30)), abs(wanted.evalf(30))
        if tolerance and gap.is_comparable:
            return bool(gap <= tolerance)
        if gap.is_comparable and size < 1e-3:  # math-verify rounds to six places, where all small numbers are equal
            return bool(gap <= size * 1e-6)
    return bool(verify(wanted, found, timeout_seconds=None))


def main() -> None:
    logging.disable()
    replies, sys.stdout = sys.stdout, sys.stderr
    _compare("x+1", "1+x", 0)  # loading is no part of any deadline
    print(json.dumps("ready"), file=replies, flush=True)
    for line in sys.stdin:
        expected, given, tolerance, seconds = json.loads(line)
        # Unlike a signal, this watchdog also ends a long call into C, and works on Windows.
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            reply = _compare(expected, given, tolerance)
        except Exception:
            reply = given
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
