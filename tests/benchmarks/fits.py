"""Fits, cross-validation and resampling beside the peers, each on one thread, through the `tl` calls.

scrrr does the peers' work: no evaluation, and the paper's refit. A slow peer is timed on some of the folds or
replicates, and its time is scaled up. Its row says on how many.
"""

from functools import partial

import numpy as np
from sklearn.model_selection import KFold

import scrrr as sr
from tests.benchmarks import peers, timing
from tests.benchmarks.timing import cost_header, cost_row, duration, header, ratio_header, ratio_row, row
from tests.samples import PAIRED_SETS, arrays, as_mudata, prepared, toy_arrays, with_gaps

WARM = "warm scikit-learn"
PAPER = "the paper's algorithm"
N_FOLDS = 10
PENALTIES = [*np.arange(0.15, 1, 0.1), 1, 2, 3, 4, 5]
L1_RATIOS = [0.25, 0.5, 0.75, 1]
M1_GRIDS = {(2, l1_ratio): PENALTIES for l1_ratio in L1_RATIOS}

seconds = partial(timing.seconds, budget=1.0)
bare_fit = partial(sr.tl.sparse_rrr, evaluate=False, refit_penalty="paper")
bare_cca = partial(sr.tl.sparse_cca, evaluate=False)


def ten_folds(cells):
    return list(KFold(N_FOLDS, shuffle=True, random_state=0).split(cells))


def our_cv(mdata, **options):
    if "method" not in options:
        options = {"refit_penalty": "paper"} | options
    return partial(sr.tl.cross_validate, mdata, cv=ten_folds(mdata.obs_names), n_jobs=1, **options)


def their_cv(peer, run, cells, n_timed):
    """The peer's name, and the time of `run(folds)` for all folds."""
    name = peer if n_timed == N_FOLDS else f"{peer}, from {n_timed} of {N_FOLDS} folds"
    return name, seconds(partial(run, ten_folds(cells)[:n_timed])) * N_FOLDS / n_timed


def their_rrr_cv(X, Y, grids, n_timed):
    return their_cv(WARM, partial(peers.cross_validate, X, Y, grids=grids, step=peers.warm_step), X, n_timed)


def compile_kernels():
    X, Y = toy_arrays()
    for mdata in as_mudata(X, Y), as_mudata(X, with_gaps(Y)):
        bare_fit(mdata)
        bare_fit(mdata, sparsity="element")
        bare_cca(mdata, penalty=0.2)
        bare_cca(mdata, penalty=0.2, method="suo")
    bare_fit(as_mudata(X, Y), penalty=0.4, solver="glmnet")  # which takes a second to import


def fits_with_25_genes(sets):
    """At the penalty that selects them, and with the search for that penalty."""
    header("one fit with 25 genes", "at its penalty", WARM, "ratio", "by `n_genes`", f"bisection, {WARM}", "ratio")
    for name, (X, Y) in sets.items():
        mdata = as_mudata(X, Y)
        by_count = seconds(partial(bare_fit, mdata, n_genes=25), budget=0.3)
        penalty = mdata.uns["srrr"]["params"]["penalty"]
        by_penalty = seconds(partial(bare_fit, mdata, penalty=penalty), budget=0.3)
        at_penalty = seconds(partial(peers.fit, X, Y, 2, penalty, 0.5, peers.warm_step), budget=0.3)
        bisection = seconds(partial(peers.fit_n_genes, X, Y, 2, 25, 0.5), budget=0.3)
        cells = []
        for ours, theirs in (by_penalty, at_penalty), (by_count, bisection):
            cells += [duration(ours), duration(theirs), f"{theirs / ours:.1f}x"]
        row(f"`{name}`, {len(X):,} cells", *cells)


def single_fits(X, Y):
    fit = partial(bare_fit, as_mudata(X, Y), penalty=0.4, l1_ratio=1)
    work = "one fit, M1, `penalty=0.4, l1_ratio=1`"
    ours = seconds(fit)
    for peer, step in (WARM, peers.warm_step), (PAPER, peers.cold_step):
        ratio_row(work, ours, peer, seconds(partial(peers.fit, X, Y, 2, 0.4, 1, step)))
    ratio_row(work, ours, '`solver="glmnet"`', seconds(partial(fit, solver="glmnet")))


def m1_grids(X, Y):
    """Return the paper's results on the first fold, which take long to get."""
    m1 = as_mudata(X, Y)
    work = "cross-validation, M1, 4 `l1_ratio` × 14 penalties"
    ours = seconds(our_cv(m1, l1_ratio=L1_RATIOS, penalty=PENALTIES), budget=2.0)
    ratio_row(work, ours, *their_rrr_cv(X, Y, M1_GRIDS, 3))

    papers = []

    def run_paper(folds):
        papers.extend(peers.cross_validate(X, Y, folds, M1_GRIDS, peers.cold_step))

    ratio_row(work, ours, *their_cv(PAPER, run_paper, X, 1))

    ranks = range(1, 17)
    grid = our_cv(m1, rank=ranks, l1_ratio=1, penalty=PENALTIES)
    ours = seconds(grid, budget=4.0)
    ratio_row("cross-validation, M1, 16 ranks", ours, *their_rrr_cv(X, Y, {(rank, 1): PENALTIES for rank in ranks}, 1))
    ratio_row("the same on two threads", seconds(partial(grid, n_jobs=2), budget=4.0), "one thread", ours)
    return papers


def default_grids(sets):
    for name, (X, Y) in sets.items():
        mdata = as_mudata(X, Y)
        ours = seconds(our_cv(mdata))
        grids = {(2, 0.5): mdata.uns["srrr_cv"]["summary"]["penalty"].unique()}
        theirs = their_rrr_cv(X, Y, grids, N_FOLDS if len(X) < 1000 else 1)
        ratio_row(f"cross-validation, `{name}`, default grid", ours, *theirs)


def bootstraps(X, Y):
    def theirs():
        start = peers.alternate(peers.standardise(X), peers.standardise(Y), 2, 0.45, 1, peers.warm_step)
        for cells in np.random.default_rng(0).integers(len(X), size=(100, len(X))):
            peers.fit(X[cells], Y[cells], 2, 0.45, 1, peers.warm_step, start)

    m1 = as_mudata(X, Y)
    bare_fit(m1, penalty=0.45, l1_ratio=1)
    ratio_row("100 bootstrap replicates, M1", seconds(partial(sr.tl.bootstrap, m1, n_jobs=1)), WARM, seconds(theirs))
    one, two = (seconds(partial(sr.tl.bootstrap, m1, n_boot=1000, n_jobs=n_jobs)) for n_jobs in (1, 2))
    ratio_row("1,000 replicates on two threads", two, "one thread", one)


def sparse_cca(X, Y):
    def plain_fit(method, penalty):
        method(peers.standardise(X), peers.standardise(Y), 2, penalty)

    def plain_cv(method, penalties, folds):
        for train, test in folds:
            Xs, Ys = peers.standardise(X, train), peers.standardise(Y, train)
            for penalty in penalties:
                U, V = method(Xs[train], Ys[train], 2, penalty)
                np.corrcoef((Xs[test] @ U).T, (Ys[test] @ V).T)

    m1 = as_mudata(X, Y)
    peer = "NumPy and scikit-learn"
    for name, method, penalty, n_timed in ("witten", peers.witten, 0.12, N_FOLDS), ("suo", peers.suo, 0.2, 2):
        ours = seconds(partial(bare_cca, m1, method=name, penalty=penalty))
        ratio_row(f"sparse CCA, `{name}`, M1", ours, peer, seconds(partial(plain_fit, method, penalty)))
        grid = penalty * np.geomspace(0.4, 1.6, 10)
        ours = seconds(our_cv(m1, method=name, penalty=grid))
        theirs = their_cv(peer, partial(plain_cv, method, grid), X, n_timed)
        ratio_row("its cross-validation, 10 penalties", ours, *theirs)


def many_responses(X, n_responses):
    """M1's genes, of which 20 drive two factors behind simulated responses."""
    rng = np.random.default_rng(0)
    factors = peers.standardise(X[:, :20] @ rng.normal(size=(20, 2)))
    return as_mudata(X, factors @ rng.normal(size=(2, n_responses)) / 2 + rng.normal(size=(len(X), n_responses)))


def costs(X, Y):
    """What options cost, on M1 and with the default refit."""
    cost_header()
    m1 = as_mudata(X, Y)
    fit = partial(sr.tl.sparse_rrr, evaluate=False)
    bootstrap = partial(sr.tl.bootstrap, n_jobs=1)

    few, many = (seconds(partial(fit, many_responses(X, n_responses))) for n_responses in (300, 3000))
    cost_row("fit, 3,000 responses", many, "300 responses", few)
    few, many = (seconds(partial(sr.tl.cross_validate, many_responses(X, q), n_jobs=1)) for q in (300, 3000))
    cost_row("cross-validation, 3,000 responses", many, "300 responses", few)
    element, by_row = (seconds(partial(fit, m1, sparsity=sparsity)) for sparsity in ("element", "row"))
    cost_row("element-wise fit", element, "row-wise", by_row)

    gaps = as_mudata(X, with_gaps(Y))
    tools = {"fit": fit, "bootstrap": bootstrap, "cross-validation": lambda m: our_cv(m, refit_penalty="auto")()}
    for name, tool in tools.items():
        with_missing, complete = (seconds(partial(tool, mdata)) for mdata in (gaps, m1))
        cost_row(f"{name}, 20% of responses missing", with_missing, "none missing", complete)

    for rank in 1, 2:
        fit(m1, rank=rank)
        ours = seconds(partial(sr.tl.permutation_test, m1, n_perms=99, n_jobs=1))
        cost_row(f"100 permutations, rank {rank}", ours, "100 bootstrap replicates", seconds(partial(bootstrap, m1)))


def path_quality(name, X, Y, folds, grids, papers):
    excess = peers.path_objectives(X, Y, folds, grids) / [objective for *_, objective in papers] - 1
    row(name, (excess < -1e-6).sum(), (abs(excess) <= 1e-6).sum(), (excess > 1e-6).sum(), f"{excess.mean():.1e}")


def path_qualities(sets, m1_papers):
    header("path fits against the paper's objective", "lower", "equal within 1e-6", "higher", "mean difference")
    X, Y = sets["scala2020"]
    path_quality("M1, the first fold", X, Y, ten_folds(X)[:1], M1_GRIDS, m1_papers)
    X, Y = sets["fuzik2016"]
    grids = {(2, 0.5): np.arange(1.6, 3.7, 0.25)}
    papers = peers.cross_validate(X, Y, ten_folds(X), grids, peers.cold_step)
    path_quality("Fuzik", X, Y, ten_folds(X), grids, papers)


def main():
    sets = {name: arrays(prepared(name)) for name in PAIRED_SETS}
    m1 = sets["scala2020"]
    compile_kernels()
    fits_with_25_genes(sets)

    ratio_header()
    single_fits(*m1)
    papers = m1_grids(*m1)
    default_grids(sets)
    bootstraps(*m1)
    sparse_cca(*m1)

    costs(*m1)
    path_qualities(sets, papers)
