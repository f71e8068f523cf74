"""Recognising expression that is not yet normalised, and telling what it measures."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from scipy import sparse

from .._matrix.matrix import Block, Matrix
from .._utils.compilation import kernel
from .._utils.messages import check_choice, listing
from .entries import Entries, as_floats

Kind = Literal["reads", "umis", "tpm", "fpkm"]

MILLION = 1e6

READ_THRESHOLD = 32
"""Up to this many reads, Kobak and Berens (2019) take a gene for undetected."""

MIN_LARGE_SHARE = 0.12
"""Amplification turns a molecule into dozens of reads. Of the entries that are not zero, over half exceed the
threshold in the read counts that we have seen, and under 2% in UMI counts."""

MIN_WHOLE_SHARE = 0.2
"""A quantifier splits ambiguous reads only, so many of its estimates stay whole. Of any other values, rounding
to one decimal makes a tenth whole."""

MAX_CODE = 2
"""Whole numbers up to this are no sign of counts: they may be codes, such as genotypes, or shifted zeros."""

MIN_BEYOND_CODES = 0.01
"""Even among shallow UMIs, this share of the entries are whole numbers above that."""

MAX_LOGARITHM = 32
"""No logarithm of expression is larger: 2³² is four billion."""

MIN_ZERO_SHARE = 0.02
"""Estimated counts, TPM and FPKM keep a cell's many zeros. Quantile-normalised values and measurements do not."""

ROUNDING = 1e-3
"""How far a count may lie from a whole number, as after undoing a logarithm in single precision."""

FPKM_DEPTHS = (1e5, 3e6)
"""A cell's FPKM sum to 10⁹ over the mean length of its transcripts, which is from 330 to 10,000 bases."""

MAX_FPKM_SPREAD = 1.5
"""The ratio of the quartiles of those sums. Mean lengths differ far less between cells than depths do."""

SAMPLED_VALUES = 10_000
SAMPLED_CELLS = 16
"""How much of a sparse matrix, and of any other, a quick look takes in."""


@dataclass(frozen=True)
class Counts:
    """A matrix that is known to hold counts, TPM or FPKM, with each cell's sum."""

    matrix: Matrix
    depth: np.ndarray
    kind: Kind

    @property
    def median_depth(self) -> float:
        """The median over the cells that are not empty."""
        return float(np.median(self.depth[self.depth > 0]))

    @property
    def target_sum(self) -> float:
        """What the recipe scales each cell to."""
        return self.median_depth if self.kind == "umis" else MILLION

    @property
    def threshold(self) -> float:
        """The value up to which gene selection takes a gene for undetected."""
        if self.kind == "umis":
            return 0
        if self.kind == "reads":
            return READ_THRESHOLD
        return READ_THRESHOLD * self.median_depth / MILLION


@dataclass(frozen=True)
class _Tally:
    """How many entries of each sort a matrix has, and its maximum."""

    nonzero: int
    negative: int
    large: int
    fractional: int
    beyond_codes: int
    maximum: float
    is_log2_of_counts: bool

    @classmethod
    def of(cls, values: np.ndarray) -> _Tally:
        maximum = float(values.max(initial=0))
        nonzero, negative, large, fractional, beyond_codes = _count_sorts(values)
        # log2(1 + count) is whole for a count of 1, 3 or 7, and so would pass for a quantifier's estimate.
        is_log2 = maximum <= MAX_LOGARITHM and (not fractional or _are_log2_of_whole_numbers(values))
        return cls(nonzero, negative, large, fractional, beyond_codes, maximum, is_log2_of_counts=is_log2)

    def __add__(self, other: _Tally) -> _Tally:
        return _Tally(
            nonzero=self.nonzero + other.nonzero,
            negative=self.negative + other.negative,
            large=self.large + other.large,
            fractional=self.fractional + other.fractional,
            beyond_codes=self.beyond_codes + other.beyond_codes,
            maximum=max(self.maximum, other.maximum),
            is_log2_of_counts=self.is_log2_of_counts and other.is_log2_of_counts,
        )

    @property
    def is_counted(self) -> bool:
        """Whether the values are whole numbers, or a quantifier's estimates of them."""
        if not self.fractional:
            return True
        if self.is_log2_of_counts or self.beyond_codes < MIN_BEYOND_CODES * self.nonzero:
            return False
        whole = self.nonzero - self.fractional
        return whole >= MIN_WHOLE_SHARE * self.nonzero


def looks_like_counts(source: Any) -> bool:
    """Tell from a few cells whether a matrix holds counts, a quantifier's estimates, TPM or FPKM."""
    if sparse.issparse(source) and source.format in ("csr", "csc"):
        values = as_floats(source.data[:: len(source.data) // SAMPLED_VALUES + 1])
        n_entries = len(values) * np.prod(source.shape, dtype=float) / max(len(source.data), 1)
    else:
        cells = source[:SAMPLED_CELLS]
        values = Entries.of(Matrix(cells).loaded()).values
        n_entries = np.prod(cells.shape, dtype=float)
    if not np.isfinite(values).all():
        return False
    tally = _Tally.of(values)
    if tally.negative or tally.maximum <= MAX_CODE:
        return False
    if not tally.fractional:
        return True
    if tally.nonzero > (1 - MIN_ZERO_SHARE) * n_entries:
        return False
    mean_depth = values.sum(dtype=np.float64) / n_entries * source.shape[1]
    return bool(tally.is_counted or (tally.maximum > MAX_LOGARITHM and mean_depth > FPKM_DEPTHS[0]))


def checked_counts(genes: Any, source: Any, kind: Kind | Literal["auto"]) -> Counts:
    """Refuse anything but counts, TPM or FPKM, and tell which it is, in one pass. Errors name the `genes`."""
    check_choice("`counts`", kind, ["auto", *get_args(Kind)])
    matrix = Matrix(source)
    depth, broken, tally = matrix.reduce(_survey, _merge)
    if broken.any():
        raise ValueError(f"The counts have NaN or infinite values in {listing(np.asarray(genes)[broken])}.")
    if not tally.nonzero:
        raise ValueError("The counts are all zero.")
    if tally.negative:
        raise _already_normalised("it has negative values")
    if not tally.is_counted and tally.maximum <= MAX_LOGARITHM:
        raise _already_normalised(f"it has fractions and no value above {tally.maximum:.3g}, as logarithms do")
    return Counts(matrix, depth, _infer_kind(tally, depth[depth > 0]) if kind == "auto" else kind)


def _infer_kind(tally: _Tally, depth: np.ndarray) -> Kind:
    if not tally.is_counted:
        lower, median, upper = np.quantile(depth, [0.25, 0.5, 0.75])
        if np.allclose(depth, MILLION, rtol=ROUNDING):
            return "tpm"
        if len(depth) > 1 and np.allclose(depth, median, rtol=ROUNDING):
            raise _already_normalised(f"every cell sums to {median:.6g}")
        if FPKM_DEPTHS[0] < median < FPKM_DEPTHS[1] and upper < MAX_FPKM_SPREAD * lower:
            return "fpkm"
    return "reads" if tally.large > MIN_LARGE_SHARE * tally.nonzero else "umis"


def _already_normalised(cause: str) -> ValueError:
    return ValueError(f"The data is already normalised: {cause}. Pass raw counts, TPM or FPKM.")


@kernel
def _count_sorts(values: np.ndarray) -> tuple[int, int, int, int, int]:
    nonzero = negative = large = fractional = beyond_codes = 0
    for entry in range(len(values)):
        value = values[entry]
        is_fractional = abs(value - np.rint(value)) > ROUNDING
        nonzero += value != 0
        negative += value < 0
        large += value > READ_THRESHOLD
        fractional += is_fractional
        beyond_codes += (value > MAX_CODE) & ~is_fractional
    return nonzero, negative, large, fractional, beyond_codes


def _are_log2_of_whole_numbers(values: np.ndarray) -> bool:
    powers = np.exp2(values)
    return np.allclose(powers, np.round(powers), rtol=0.01)  # files keep as few as two decimals


def _survey(block: Block) -> tuple[np.ndarray, np.ndarray, _Tally]:
    """Return the cells' sums, a mask of the genes with NaN or inf, and the tally of the entries."""
    n_cells, n_genes = block.shape
    entries = Entries.of(block)
    depth = entries.depths()
    with np.errstate(invalid="ignore"):
        broken = np.zeros(n_genes, dtype=bool)
        if not np.isfinite(depth).all():
            broken = ~np.isfinite(np.ones(n_cells) @ block)
        return depth, broken, _Tally.of(entries.values)


def _merge(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[np.ndarray, np.ndarray, _Tally]:
    depths, broken, tallies = zip(first, second, strict=True)
    return np.concatenate(depths), broken[0] | broken[1], tallies[0] + tallies[1]
