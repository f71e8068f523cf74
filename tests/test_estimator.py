import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import scrrr as sr
from tests.samples import as_mudata, toy_arrays


@pytest.mark.filterwarnings("ignore")
def test_passes_scikit_learns_checks():
    results = check_estimator(sr.SparseRRR(), on_fail=None)
    assert len(results) > 40
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
def test_equals_the_tool(form):
    X, Y = toy_arrays(filled=0.2)
    mdata, estimator = (
        sr.tl.sparse_rrr(as_mudata(X, Y), n_genes=8, copy=True),
        sr.SparseRRR(n_genes=8).fit(form(X), Y),
    )
    assert_allclose(estimator.transform(form(X)), mdata["rna"].obsm["X_srrr"], atol=1e-8)
    assert_allclose(estimator.predict(form(X)), sr.get.prediction(mdata))
    assert_allclose(estimator.score(form(X), Y), sr.get.responses(mdata)["r2"].mean())


def test_a_grid_search_over_a_pipeline_finds_the_true_rank():
    grid = {"sparserrr__rank": [1, 2], "sparserrr__penalty": [0.25, 50]}
    search = GridSearchCV(make_pipeline(StandardScaler(), sr.SparseRRR()), grid, cv=3).fit(*toy_arrays(n=400))
    assert search.best_params_ == {"sparserrr__rank": 2, "sparserrr__penalty": 0.25}
