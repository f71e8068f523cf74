"""The names under which results are stored."""

from dataclasses import dataclass
from typing import Literal

FORMAT_VERSION = 2

type Kind = Literal[
    "fit",
    "cross_validate",
    "bootstrap",
    "permutation_test",
    "evaluate",
    "gene_significance",
    "projection_pursuit",
    "pursuit_density",
]
"""What an entry of `uns` holds: a fit of any method, or else the result of the tool of that name."""

DERIVED: tuple[Kind, ...] = ("bootstrap", "permutation_test", "evaluate", "gene_significance")
"""The results that describe one fit, and go when it is replaced."""


@dataclass(frozen=True)
class Keys:
    """Every slot that belongs to the result stored under `fit`."""

    fit: str

    def __post_init__(self) -> None:
        if not isinstance(self.fit, str) or self.fit in {"", ".", ".."} or {"/", "\\"} & set(self.fit):
            raise ValueError(f"{self.fit!r} cannot be a key in a saved file. Use a name without slashes.")

    @property
    def scores(self) -> str:
        """In `obsm`."""
        return f"X_{self.fit}"

    @property
    def identity(self) -> str:
        """In `obsm`: for each cell, the `id` of the result that gave its scores."""
        return f"{self.fit}_id"

    @property
    def slopes(self) -> str:
        """In `varm`, for a nonlinear fit whose genes cannot be told apart by name."""
        return f"{self.fit}_slopes"

    @property
    def test(self) -> str:
        """In `layers`: the out-of-fold predictions."""
        return f"{self.fit}_test"

    @property
    def test_scores(self) -> str:
        """In `obsm`: the out-of-fold scores."""
        return f"X_{self.fit}_test"

    @property
    def log_density(self) -> str:
        """In `obs`, for a pursuit density."""
        return f"{self.fit}_log"

    @property
    def principal(self) -> str:
        """In `obsm`, for a projection pursuit."""
        return f"{self.fit}_pca"

    @property
    def selected(self) -> str:
        """In `var`."""
        return f"{self.fit}_selected"

    @property
    def stability(self) -> str:
        """In `var`."""
        return f"{self.fit}_stability"

    @property
    def pvalue(self) -> str:
        """In `var`."""
        return f"{self.fit}_pvalue"

    @property
    def cv(self) -> str:
        """In `uns`."""
        return f"{self.fit}_cv"

    @property
    def bootstrap(self) -> str:
        """In `uns`."""
        return f"{self.fit}_bootstrap"

    @property
    def permutation(self) -> str:
        """In `uns`."""
        return f"{self.fit}_permutation"

    @property
    def evaluation(self) -> str:
        """In `uns`, and in `obsm` for each cell's errors."""
        return f"{self.fit}_evaluation"

    @property
    def significance(self) -> str:
        """In `uns`."""
        return f"{self.fit}_significance"

    def annotation(self, name: str) -> str:
        """In `obs`: what a method says about each fitted cell."""
        return f"{self.fit}_{name}"

    def entry(self, kind: Kind) -> str:
        """Return the key in `uns` of a result of this kind."""
        derived = {
            "bootstrap": self.bootstrap,
            "permutation_test": self.permutation,
            "evaluate": self.evaluation,
            "gene_significance": self.significance,
        }
        return derived.get(kind, self.fit)

    def slots(self, kind: Kind) -> list[tuple[str, str]]:
        """Return the slots and keys that a result of this kind may fill in a modality."""
        view = [("obsm", self.scores), ("obsm", self.identity), ("varm", self.fit)]
        slots = {
            "fit": [*view, ("varm", self.slopes), ("var", self.selected)],
            "bootstrap": [("var", self.stability)],
            "evaluate": [("layers", self.test), ("obsm", self.test_scores), ("obsm", self.evaluation)],
            "gene_significance": [("var", self.pvalue)],
            "projection_pursuit": [*view, ("obsm", self.principal)],
            "pursuit_density": [("obs", self.log_density), ("obsm", self.identity)],
        }
        return slots.get(kind, [])


def numbered(stem: str, rank: int) -> list[str]:
    """Name one table column per component: `corr_1`, `corr_2`, ..."""
    return [f"{stem}_{k + 1}" for k in range(rank)]
