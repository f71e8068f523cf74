"""Checking the settings of sparse RRR, alone and in combination."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..._matrix.moments import Moments
from ..._utils.arguments import real_number, whole_number
from ..._utils.messages import check_choice
from ..protocols import checked_rank
from ..sparsity import checked_n_genes

if TYPE_CHECKING:
    from .model import RRR

ELASTIC_NET_ONLY = ("penalty", "l1_ratio", "relax", "sparsity", "solver")
"""Settings that mean nothing to forward selection."""


def checked_settings(model: RRR, whole: Moments) -> dict[str, Any]:
    """Return the numeric settings with plain types and the default number of genes, or refuse them."""
    check_choice("`selection`", model.selection, ["elastic_net", "forward"])
    check_choice("`loss`", model.loss, ["squared", "huber"])
    check_choice("`sparsity`", model.sparsity, ["row", "element"])
    check_choice("`solver`", model.solver, ["native", "glmnet"])
    check_choice("`relax`", model.relax, [True, False])
    l1_ratio = real_number("l1_ratio", model.l1_ratio, 0, 1)
    penalty = None if model.penalty is None else real_number("penalty", model.penalty, 0)
    refit_penalty = _checked_refit_penalty(model)
    if model.selection == "forward":
        _check_forward(model)
    if l1_ratio == 0 and penalty is None:
        raise ValueError("`l1_ratio=0` is ridge regression, which keeps every gene. Pass a `penalty`, not `n_genes`.")

    rank = checked_rank("rank", model.rank, whole)
    most_genes = rank * (whole.n - 1) if l1_ratio == 1 else np.inf
    n_responses = model.n_responses
    if n_responses is not None:
        why = f" for `rank={rank}` and {whole.n_responses:,} responses"
        n_responses = whole_number("n_responses", n_responses, rank, whole.n_responses, why)
    return {
        "rank": rank,
        "l1_ratio": l1_ratio,
        "penalty": penalty,
        "n_genes": checked_n_genes(model.n_genes, penalty, whole, most_genes),
        "relax": bool(model.relax),
        "refit_penalty": refit_penalty,
        "n_responses": n_responses,
    }


def _checked_refit_penalty(model: RRR) -> str | float:
    value = model.refit_penalty
    if isinstance(value, str) and value in ("auto", "paper"):
        return value
    if isinstance(value, str | bool) or value is None:
        raise ValueError(f'`refit_penalty` must be "auto", "paper" or a number, not {value!r}.')
    if not model.relax:
        raise ValueError("`refit_penalty` is the ridge of the refit, which `relax=False` leaves out.")
    if model.keeps_all_genes:
        raise ValueError("Without a lasso penalty no genes are selected or refitted. Leave out `refit_penalty`.")
    return real_number("refit_penalty", value, 0)


def _check_forward(model: RRR) -> None:
    for name in ELASTIC_NET_ONLY:
        value = getattr(model, name)
        if value != getattr(type(model), name):
            raise ValueError(
                f'`{name}={value!r}` belongs to the elastic net. `selection="forward"` takes `n_genes`, '
                "shares them between the components, and always refits them."
            )
    if model.refit_penalty == "paper":
        raise ValueError(
            '`refit_penalty="paper"` reuses the elastic net\'s penalty, and `selection="forward"` has none. '
            'Pass "auto" or a number.'
        )
