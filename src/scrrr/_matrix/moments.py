"""The moments of a weighted sample of cells: all that a fit needs to know about the data."""

from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from .._utils.compilation import kernel
from .._utils.memory import require_memory
from .covariates import covariate_precision
from .missing import Gaps
from .predictors import Predictors, Sums
from .responses import standardise_responses, weighted_product
from .totals import KeptGram, Totals

LONGEST_STRIDE = 1 / 0.6
"""How far beyond a refilling of the gaps a step may go. From 2 on, the iteration can diverge."""

CONSTANT_GENE = 1e-10
"""A gene is constant if its variance is this small beside its mean square, which is the rounding error of the sums."""

N_LEADERS = 32
"""Genes whose rows of G come first. In most data they carry enough of the signal to show which others add to it."""


@dataclass(frozen=True)
class Problem:
    """Paired cells."""

    X: Predictors
    Y: np.ndarray
    """Cells x responses, with NaN for missing entries."""
    Z: np.ndarray
    """Cells x what is regressed out of both sides: a column of ones, then any covariates."""
    scale: bool
    y_variance: np.ndarray | None = None
    """The variance that each response is scaled to, which is its weight. By default 1 with `scale`, or else its own."""

    @cached_property
    def missing(self) -> np.ndarray | None:
        """Where responses are missing, if anywhere."""
        missing = np.isnan(self.Y)
        return missing if missing.any() else None

    def with_data(self, X: Predictors, Y: np.ndarray) -> Problem:
        """Return the problem with another way to read X, or other responses."""
        return self if X is self.X and Y is self.Y else replace(self, X=X, Y=Y)


@dataclass(frozen=True)
class Scaling:
    """Standardised values are `(values − Z @ effect) / scale`, for X less its shift."""

    effect: np.ndarray
    scale: np.ndarray


class Moments:
    """Genes and responses, standardised over one sample of the cells, as G = XᵀX / n and C = XᵀY / n.

    C has a row per response. Parts of G come on request. A constant gene or response is zero throughout.

    Parameters
    ----------
    problem
        The data.
    weights
        How often each cell is in the sample: 0 or 1 for a fold, any count for a bootstrap replicate.
    y_scale
        Fixes the responses' scale, which otherwise comes from the sample.
    totals
        The `sums` of a sample with the same genes and covariates. They save time if this one is most of that one.
    gene_sums
        This sample's sums, with or without the responses, if they are known already.
    candidates
        A mask of the genes that may be selected.
    """

    def __init__(
        self,
        problem: Problem,
        weights: np.ndarray | None = None,
        *,
        y_scale: np.ndarray | None = None,
        totals: Totals | None = None,
        gene_sums: Sums | None = None,
        candidates: np.ndarray | None = None,
    ) -> None:
        self.problem = problem
        self.weights = np.ones(len(problem.Y)) if weights is None else np.asarray(weights, dtype=np.float64)
        self.n = self.weights.sum()
        self.n_responses = problem.Y.shape[1]

        if totals is not None and not totals.is_mostly(self.weights):
            totals = None
        self._left_out = None if totals is None else totals.left_out(self.weights)
        """The weights that this sample lacks beside `totals`, if any."""
        if totals is not None and self._left_out is None:
            self._precision = totals.precision
        else:
            overlap = weighted_product(problem.Z, self.weights, problem.Z) / self.n
            self._precision = covariate_precision(overlap, problem.Z.min(axis=0))

        self._standardise_responses(y_scale)
        self.sums = self._first_pass(totals, gene_sums)
        self._standardise_genes(candidates)

        self._kept = totals.gram if totals is not None and totals.can_be_reduced_to(self.sums.X.squares) else None
        """What is known of XᵀX over this sample and the cells that it leaves out."""
        self._leading: tuple[np.ndarray, np.ndarray] | None = None
        self._C: np.ndarray | None = None
        self.remembered: dict[Hashable, np.ndarray] = {}
        """Room for what a method has worked out about this sample, and will need again."""

    def reading(self, X: Predictors) -> Self:
        """Return the same sample, with another way to read the same X."""
        moments = copy(self)
        moments.problem = self.problem.with_data(X, self.problem.Y)
        return moments

    def among_responses(self, kept: np.ndarray) -> Self:
        """Return the same sample with only some responses, in the same units. That takes no further pass."""
        problem = replace(self.problem, Y=self.problem.Y.take(kept, axis=1), y_variance=None)
        uncorrelated = np.zeros((len(kept), problem.Z.shape[1]))
        sums = self.sums.X._replace(YX=self.C[kept] * (self.n * self.x.scale), YZ=uncorrelated)
        return type(self)(problem, self.weights, y_scale=self.y.scale[kept], gene_sums=sums, candidates=self.usable)

    def _standardise_responses(self, scale: np.ndarray | None) -> None:
        problem = self.problem
        variance = 1.0 if problem.y_variance is None and problem.scale else problem.y_variance
        share = self.weights / self.n
        self.responses = standardise_responses(
            problem.Y, problem.missing, problem.Z, share, self._precision, scale=scale, variance=variance
        )
        self.y = self.responses.scaling
        self.y_squares = self.responses.squares
        """For each response, ‖y‖² / n."""

    def _first_pass(self, totals: Totals | None, gene_sums: Sums | None) -> Totals:
        """Sum X² and the products of X with Z and Y, with as little reading as `totals` allows."""
        X = self.problem.X
        own = partial(Totals, self.weights, self._precision)
        if gene_sums is not None:
            return own(self.responses, gene_sums)
        if totals is None:
            # A bootstrap replicate starts from the fit to all cells, and seldom needs C for all genes.
            if self.weights.max() > 1:
                return own(self.responses, X.gene_sums(self.weights[:, None], self.problem.Z)[0])
            return own(self.responses, X.sums(self.weights, self.responses))

        same_responses = totals.responses.Y is self.problem.Y and totals.has_responses
        if self._left_out is None:  # the same cells, as in a permutation
            if same_responses:
                return own(totals.responses, totals.X)
            YX, YZ = X.response_products(self.weights, self.responses)
            return own(self.responses, totals.X._replace(YX=YX, YZ=YZ))

        if totals.gram is not None and totals.gram.leading is not None:
            X.announce_gram_rows(self._left_out, totals.gram.leading[0])
        # Gaps are zeros after each sample's own centring, so with gaps the products do not subtract.
        if same_responses and self.problem.missing is None:
            sums = Sums(*map(np.subtract, totals.X, X.sums(self._left_out, totals.responses), strict=True))
            if totals.can_be_reduced_to(sums.squares):
                return own(totals.responses, sums)
        return own(self.responses, X.sums(self.weights, self.responses))

    def _standardise_genes(self, candidates: np.ndarray | None) -> None:
        mean_squares = self.sums.X.squares / self.n
        self._ZX = self.sums.X.ZX / self.n
        effect = self._precision @ self._ZX
        variance = mean_squares - (effect * self._ZX).sum(axis=0)
        self.usable = (variance > CONSTANT_GENE * mean_squares) & (mean_squares > 0)
        self.n_candidates = len(variance) if candidates is None else int(candidates.sum())
        if candidates is not None:
            self.usable &= candidates
        scale = np.sqrt(variance, where=self.usable & self.problem.scale, out=np.ones(len(variance)))
        self.x = Scaling(effect, scale)
        self.x_variance = variance / scale**2
        self._factor = self.usable / scale

    def _covariances(self, DX: np.ndarray, DZ: np.ndarray, genes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Turn the weighted products of some D with X and Z into its covariances with the standardised genes."""
        covariances = DX - DZ @ self.x.effect[:, genes]
        covariances *= self._factor[genes] / self.n
        return np.ascontiguousarray(covariances)

    @property
    def Y(self) -> np.ndarray:
        """The standardised responses of all cells, with zeros in the gaps. Asking for them makes a copy of Y."""
        return self.responses.values

    @property
    def C(self) -> np.ndarray:
        """The covariances of the responses with all genes."""
        if self._C is None:
            if self.sums.has_responses:
                # The sums may have the responses in the units of another sample.
                theirs = self.sums.responses.factor
                ratio = np.divide(self.responses.factor, theirs, where=theirs > 0, out=np.zeros(len(theirs)))
                self._C = self._covariances(self.sums.X.YX, self.sums.X.YZ) * ratio[:, None]
            else:
                self._C = self._covariances(*self.problem.X.response_products(self.weights, self.responses))
        return self._C

    def cross(self, genes: np.ndarray) -> np.ndarray:
        """Return `C[:, genes]`, without computing the rest of C for it."""
        if self.sums.has_responses or self._C is not None:
            return self.C.take(genes, axis=1)
        return self._covariances(*self.problem.X.response_products_among(self.weights, self.responses, genes), genes)

    def covariances_with(self, D: np.ndarray) -> np.ndarray:
        """Return DᵀX / n for any values of all cells, in one pass."""
        DZ = weighted_product(D, self.weights, self.problem.Z)
        return self._covariances(self.problem.X.products(self.weights, D), DZ)

    def variance_along(self, V: np.ndarray) -> float:
        """Return ‖Y Vᵀ‖² / n, with zeros in the gaps."""
        if self.responses.covariance is not None:
            return float(np.vdot(V @ self.responses.covariance, V))
        return float((self.weights @ self.responses.scores(V, self.weights) ** 2).sum() / self.n)

    @property
    def x_mean(self) -> np.ndarray:
        """The genes' means, at the average of the covariates."""
        return self.x.effect[0] + self.problem.X.shift

    @cached_property
    def strongest(self) -> float:
        """The largest norm of a gene's covariances with the responses: the l1 that empties the model."""
        return float(np.sqrt(np.einsum("ji,ji->i", self.C, self.C).max()))

    def keep_gram(self, n_samples: int, *, like: Moments | None = None, left_out: Sequence[np.ndarray] = ()) -> None:
        """Keep what is learnt of XᵀX for `n_samples` that start from `sums`, or share it with one `like` this.

        `left_out` may have the weights that some of those samples will lack.
        """
        if like is not None:
            like.keep_gram(n_samples)
            assert like.sums.gram is not None
            self.sums.gram = replace(like.sums.gram, leading=None)  # other responses have other leaders
        elif self.sums.gram is None:
            self.sums.gram = KeptGram.of(self.problem.X, self.weights, n_samples, left_out)
        self._kept = self.sums.gram
        self._left_out = None

    @property
    def has_whole_gram(self) -> bool:
        """Whether G among all genes is at hand, without a pass over all cells."""
        return self._kept is not None and self._kept.whole is not None

    @property
    def has_small_gram(self) -> bool:
        """Whether it is also quicker to copy all of that than to choose among the genes."""
        return self._kept is not None and self._kept.is_small

    def gram(self, genes: np.ndarray) -> np.ndarray:
        """Return G among some genes."""
        way_out = "Raise the penalty or `l1_ratio`, or pass fewer genes with `mask_var`."
        require_memory(32 * len(genes) ** 2, f"A model with {len(genes):,} genes in play", way_out)
        if not len(genes):
            return np.zeros((0, 0))
        if self._kept is None or self._kept.whole is None:
            G = self.problem.X.gram(self.weights, genes)
        else:
            G = self._kept.among(genes, self.problem.X, self._left_out)
        _standardise_gram(G, self.n, self.x.effect.take(genes, 1), self._ZX.take(genes, 1), self._factor[genes])
        return G

    def gram_times(self, genes: np.ndarray, W: np.ndarray, offset: np.ndarray | None = None) -> np.ndarray:
        """Return W G[genes] over all genes; with `offset`, the covariances with XW − offset instead of XW."""
        if self._leading is None or offset is not None:
            return self._gram_times(genes, W, offset)

        # Early on a path, solutions select leaders only, whose rows are at hand.
        leaders, rows = self._leading
        is_leader = np.isin(genes, leaders)
        result = W[:, is_leader] @ rows[np.searchsorted(leaders, genes[is_leader])]
        beyond = W[:, ~is_leader].any(axis=1)
        if beyond.any():
            result[beyond] = self._gram_times(genes, W[beyond], None)
        return result

    def _gram_times(self, genes: np.ndarray, W: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        X = self.problem.X
        B = W * self._factor[genes]
        with_Z = B @ self.sums.X.ZX[:, genes].T
        if offset is not None:
            with_Z -= weighted_product(offset, self.weights, self.problem.Z)
        if offset is not None or self._kept is None or self._kept.whole is None:
            return self._covariances(X.gram_times(self.weights, genes, B, offset), with_Z)
        with_X = B @ self._kept.whole[genes]
        if self._left_out is not None:
            with_X -= X.gram_times(self._left_out, genes, B)
        return self._covariances(with_X, with_Z)

    def residual_covariances(
        self, genes: np.ndarray, W: np.ndarray, V: np.ndarray, offset: np.ndarray | None = None
    ) -> np.ndarray:
        """Return `V @ C − gram_times(genes, W, offset)`, without computing C for it."""
        if self.sums.has_responses or self._C is not None:
            return V @ self.C - self.gram_times(genes, W, offset)
        YV = self.responses.scores(V, self.weights)
        return -self.gram_times(genes, W, YV if offset is None else YV + offset)

    def leading_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a few genes that covary most with the responses, in rising order, and their rows of G.

        A fold gets the leaders of all cells, if those have been asked for. Their rows then come with its first pass.
        """
        if self._leading is not None:
            return self._leading
        X = self.problem.X
        if self._kept is not None and self._kept.leading is not None:
            leaders, with_X = self._kept.leading
            if self._left_out is not None:
                with_X = with_X - X.gram_rows(self._left_out, leaders)
        else:
            strength = np.einsum("ji,ji->i", self.C, self.C)
            leaders = np.sort(np.argsort(-strength, kind="stable")[: min(N_LEADERS, self.usable.sum())])
            with_X = X.gram_rows(self.weights, leaders)
            if self.sums.gram is not None:
                self.sums.gram.leading = (leaders, with_X)
        self._leading = (leaders, self._standardised_rows(leaders, with_X))
        return self._leading

    def gram_rows(self, genes: np.ndarray) -> np.ndarray:
        """Return some rows of G."""
        X = self.problem.X
        if self._kept is None or self._kept.whole is None:
            return self._standardised_rows(genes, X.gram_rows(self.weights, genes))
        with_X = self._kept.whole[genes]
        if self._left_out is not None:
            with_X -= X.gram_rows(self._left_out, genes)
        return self._standardised_rows(genes, with_X)

    def _standardised_rows(self, genes: np.ndarray, with_X: np.ndarray) -> np.ndarray:
        return self._covariances(with_X, self.sums.X.ZX[:, genes].T) * self._factor[genes, None]

    def standardised(self, cells: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Return some standardised genes for a mask of cells."""
        values = self.problem.X.values(cells, genes)
        values -= self.problem.Z[cells] @ self.x.effect[:, genes]
        values *= self._factor[genes]
        return values

    @cached_property
    def incomplete(self) -> np.ndarray:
        """A mask of the sample's cells that lack a response."""
        missing = self.problem.missing
        return np.zeros(len(self.weights), dtype=bool) if missing is None else missing.any(axis=1) & (self.weights > 0)

    def gaps(self, genes: np.ndarray) -> Gaps | None:
        """Describe the missing responses, if there are any, for a model among `genes`."""
        cells = self.incomplete
        if self.problem.missing is None or self.responses.precisions is None or not cells.any():
            return None
        what = f"Fitting {cells.sum():,} cells with missing responses"
        require_memory(24 * cells.sum() * len(genes), what, 'Pass `missing="drop"`, or fewer cells.')
        root = np.sqrt(self.weights[cells] / self.n)[:, None]
        cell, response = np.ascontiguousarray(np.nonzero(self.problem.missing[cells]), dtype=np.uint32)
        X = np.ascontiguousarray(self.standardised(cells, genes) * root)
        Z = np.ascontiguousarray(self.problem.Z[cells] * root)
        stride = 1 / np.maximum(self.responses.observed, 1 / LONGEST_STRIDE)[:, None]
        return Gaps(X, Z, cell, response, self.responses.precisions, stride)


@kernel
def _standardise_gram(G: np.ndarray, n: float, effect: np.ndarray, ZX: np.ndarray, factor: np.ndarray) -> None:
    """Turn XᵀX into the covariances of the standardised genes, in place and in one sweep."""
    for i in range(len(G)):
        for a in range(len(ZX)):
            explained = n * effect[a, i]
            for j in range(len(G)):
                G[i, j] -= explained * ZX[a, j]
        row_factor = factor[i] / n
        for j in range(len(G)):
            G[i, j] *= row_factor * factor[j]
