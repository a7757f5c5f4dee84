"""Feeds damaged input to the decoders and readers. They may only succeed or raise InputError.

    PYTHONPATH=test python -m support.fuzz CASES [FIRST]

A case follows from its number alone, which is printed before it runs. The process caps its own
memory, and ends with a traceback if a case hangs or crashes. Its status is 0 if all went well.
"""

import faulthandler
import resource
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path
from random import Random

import cv2
from support.fuzz_targets import TARGETS

from wat3r_core.errors import InputError

ADDRESS_SPACE_BYTES = 4 << 30
CASE_LIMIT_S = 30


def run_case(number, folder):
    target = TARGETS[number % len(TARGETS)]
    print(f"case {number}: {target.__name__}", flush=True)
    faulthandler.dump_traceback_later(CASE_LIMIT_S, exit=True)
    try:
        target(Random(number), folder)
    except InputError:
        return target.__name__, "refused"
    except Exception:
        print(f"FAILED {number}\n{traceback.format_exc()}", flush=True)
        return target.__name__, "FAILED"
    finally:
        faulthandler.cancel_dump_traceback_later()
    return target.__name__, "read"


def main(cases, first=0):
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE_BYTES, ADDRESS_SPACE_BYTES))
    faulthandler.enable()
    cv2.setNumThreads(1)
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as folder:
        outcomes = Counter(run_case(n, Path(folder)) for n in range(first, first + cases))
    for (target, outcome), count in sorted(outcomes.items()):
        print(f"total {target} {outcome}: {count}")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")
    return int(any(outcome == "FAILED" for _, outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
