"""Fits, cross-validation and resampling beside the peers, each on one thread, through the `tl` calls."""

from functools import partial

import numpy as np
from sklearn.model_selection import KFold

import scrrr as sr
from tests.benchmarks import peers
from tests.benchmarks.timing import header, limit_header, limit_row, ratio_header, ratio_row, row, seconds
from tests.samples import PAIRED_SETS, arrays, as_mudata, prepared, with_gaps

WARM, PAPER = "warm scikit-learn", "the paper's algorithm"
PENALTIES = [*np.arange(0.15, 1, 0.1), 1, 2, 3, 4, 5]
M1_GRIDS = {(2, l1_ratio): PENALTIES for l1_ratio in (0.25, 0.5, 0.75, 1)}


def ten_folds(X):
    return list(KFold(10, shuffle=True, random_state=0).split(X))


def ours_cv(mdata, **options):
    return partial(sr.tl.cross_validate, mdata, **{"cv": ten_folds(mdata.obs_names), "n_jobs": 1} | options)


def default_grid(mdata):
    ours_cv(mdata)()
    return {(2, 0.5): mdata.uns["srrr_cv"]["summary"]["penalty"].unique()}


def single_fits(m1, X, Y):
    for l1_ratio, penalty in (0.5, 1.0), (1, 0.4):
        fit = partial(sr.tl.sparse_rrr, m1, penalty=penalty, l1_ratio=l1_ratio)
        work, ours = f"one fit, M1, `penalty={penalty}, l1_ratio={l1_ratio}`", seconds(fit)
        for peer, step, target in (WARM, peers.warm_step, 2), (PAPER, peers.cold_step, 10):
            ratio_row(work, ours, peer, seconds(partial(peers.fit, X, Y, 2, penalty, l1_ratio, step)), target)
    ratio_row(work, ours, '`solver="glmnet"`', seconds(partial(fit, solver="glmnet")), 1)
    theirs = seconds(partial(peers.fit_n_genes, X, Y, 2, 20, 0.5))
    ratio_row("`n_genes=20`, M1", seconds(partial(sr.tl.sparse_rrr, m1)), f"bisection, {WARM}", theirs, 5)


def cross_validations(m1, X, Y):
    """Return the paper's objectives on M1's grid, which take long to get."""
    grid, papers = ours_cv(m1, l1_ratio=[0.25, 0.5, 0.75, 1], penalty=PENALTIES), []
    theirs, ours = partial(peers.cross_validate, X, Y, ten_folds(X)), seconds(grid)
    work = "cross-validation, M1, 4 `l1_ratio` × 14 penalties"
    ratio_row(work, ours, WARM, seconds(partial(theirs, M1_GRIDS, peers.warm_step)), 25)
    ratio_row(work, ours, PAPER, seconds(lambda: papers.append(theirs(M1_GRIDS, peers.cold_step))), 150)
    ratio_row("the same on two threads", seconds(partial(grid, n_jobs=2)), "one thread", ours, 1.6)
    ranks = {(rank, 1): PENALTIES for rank in range(1, 17)}
    ours = seconds(grid := ours_cv(m1, rank=range(1, 17), l1_ratio=1, penalty=PENALTIES))
    ratio_row("cross-validation, M1, 16 ranks", ours, WARM, seconds(partial(theirs, ranks, peers.warm_step)), 25)
    ratio_row("the same on two threads", seconds(partial(grid, n_jobs=2)), "one thread", ours, 1.6)
    return np.array([values[-1] for values in papers[0]])


def other_sets():
    for name in PAIRED_SETS[1:]:
        mdata = prepared(name)
        X, Y = arrays(mdata)
        mdata = as_mudata(X, Y)
        theirs = seconds(partial(peers.cross_validate, X, Y, ten_folds(X), default_grid(mdata), peers.warm_step))
        ratio_row(f"cross-validation, `{name}`, default grid", seconds(ours_cv(mdata)), WARM, theirs, 10)


def bootstraps(m1, X, Y):
    def theirs():
        start = peers.alternate(peers.standardise(X), peers.standardise(Y), 2, 0.45, 1, peers.warm_step)
        for cells in np.random.default_rng(0).integers(len(X), size=(100, len(X))):
            peers.fit(X[cells], Y[cells], 2, 0.45, 1, peers.warm_step, start)

    sr.tl.sparse_rrr(m1, penalty=0.45, l1_ratio=1)
    one, two = (seconds(partial(sr.tl.bootstrap, m1, n_jobs=n_jobs)) for n_jobs in (1, 2))
    ratio_row("100 bootstrap replicates, M1", one, WARM, seconds(theirs), 10)
    ratio_row("the same on two threads", two, "one thread", one, 1.6)


def sparse_cca(m1, X, Y):
    def plain_cv(method, penalties):
        for train, test in ten_folds(X):
            Xs, Ys = peers.standardise(X, train), peers.standardise(Y, train)
            for penalty in penalties:
                U, V = method(Xs[train], Ys[train], 2, penalty)
                np.corrcoef((Xs[test] @ U).T, (Ys[test] @ V).T)

    for name, method, penalty in ("witten", peers.witten, 0.12), ("suo", peers.suo, 0.2):
        ours = seconds(partial(sr.tl.sparse_cca, m1, method=name, penalty=penalty))
        theirs = seconds(lambda m=method, p=penalty: m(peers.standardise(X), peers.standardise(Y), 2, p))
        ratio_row(f"sparse CCA, `{name}`, M1", ours, "NumPy and scikit-learn", theirs, 5)
        grid = penalty * np.geomspace(0.4, 1.6, 10)
        ours, theirs = seconds(ours_cv(m1, method=name, penalty=grid)), seconds(partial(plain_cv, method, grid))
        ratio_row("its cross-validation, 10 penalties", ours, "NumPy and scikit-learn", theirs, 10)


def costs(m1, X, Y):
    limit_header()
    for name, options in {"`n_genes=20`": {}, "`penalty=1`": {"penalty": 1}}.items():
        element, by_row = (seconds(partial(sr.tl.sparse_rrr, m1, sparsity=s, **options)) for s in ("element", "row"))
        limit_row(f"element-wise fit, {name}", element, "row-wise", by_row, 2)
    gaps = as_mudata(X, with_gaps(Y))
    tools = {
        "fit": sr.tl.sparse_rrr,
        "bootstrap": partial(sr.tl.bootstrap, n_jobs=1),
        "cross-validation": lambda m: ours_cv(m)(),
    }
    for name, tool in tools.items():
        limit_row(
            f"{name}, 20% of responses missing",
            seconds(partial(tool, gaps)),
            "none missing",
            seconds(partial(tool, m1)),
            3,
        )
    for rank in 1, 2:
        sr.tl.sparse_rrr(m1, rank=rank)
        ours = seconds(partial(sr.tl.permutation_test, m1, n_perms=99, n_jobs=1))
        limit_row(
            f"100 permutations, rank {rank}",
            ours,
            "100 bootstrap replicates",
            seconds(partial(sr.tl.bootstrap, m1, n_jobs=1)),
            1,
        )


def path_quality(X, Y, papers):
    header("path fits against the paper's objective", "lower", "equal within 1e-6", "higher", "mean difference")
    fuzik = arrays(prepared("fuzik2016"))
    grid = {(2, 0.5): np.arange(1.6, 3.7, 0.25)}
    theirs = np.array(
        [values[-1] for values in peers.cross_validate(*fuzik, ten_folds(fuzik[0]), grid, peers.cold_step)]
    )
    for name, data, grids, reference in ("M1", (X, Y), M1_GRIDS, papers), ("Fuzik", fuzik, grid, theirs):
        excess = peers.path_objectives(*data, ten_folds(data[0]), grids) / reference - 1
        row(name, (excess < -1e-6).sum(), (abs(excess) <= 1e-6).sum(), (excess > 1e-6).sum(), f"{excess.mean():.1e}")


def main():
    X, Y = arrays(prepared("scala2020"))
    data = prepared("scala2020"), X, Y
    ratio_header()
    single_fits(*data)
    papers = cross_validations(*data)
    other_sets()
    bootstraps(*data)
    sparse_cca(*data)
    costs(*data)
    path_quality(X, Y, papers)
