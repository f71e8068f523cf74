"""What importing and compiling cost, each the best of three new processes."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

from tests.benchmarks.timing import duration, header, row

LOADED = "import scrrr as sr; mdata = sr.datasets.simulate_patchseq(); mdata['rna'].X = mdata['rna'].X.log1p(); sr.tl"


def in_new_process(before, timed, cache):
    code = f"import time; {before}; start = time.perf_counter(); {timed}; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache}))


def main():
    header("step", "time", "target")
    with TemporaryDirectory() as cache:
        for step, before, timed, target in [
            ("`import scrrr` after `import mudata`", "import mudata", "import scrrr", "0.3 s"),
            ("the first use of `sr.tl`, which imports numba", "import mudata, scrrr", "scrrr.tl", "none"),
            ("the first fit ever, which compiles", LOADED, "sr.tl.sparse_rrr(mdata)", "10 s"),
            ("the first fit of each later process", LOADED, "sr.tl.sparse_rrr(mdata)", "1 s"),
        ]:
            caches = [f"{cache}/{run}" for run in range(3)]
            row(step, duration(min(in_new_process(before, timed, folder) for folder in caches)), target)
