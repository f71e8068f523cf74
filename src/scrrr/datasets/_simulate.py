import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from .._utils.arguments import whole_number

_TYPES = {  # where each cell type lies in the two latent factors
    "fast-spiking": (1.5, 0.3),
    "adapting": (0.3, -1.2),
    "irregular": (-0.4, 1.3),
    "pyramidal": (-1.3, -0.4),
}
_FEATURES = {  # mean, standard deviation, and loadings on the two factors
    "AP width (ms)": (1.1, 0.25, -0.85, 0.15),
    "AP amplitude (mV)": (68.0, 9.0, -0.6, -0.4),
    "AP threshold (mV)": (-41.0, 4.0, 0.3, 0.45),
    "AHP (mV)": (-14.0, 4.0, -0.65, 0.4),
    "Max firing rate (Hz)": (90.0, 24.0, 0.85, -0.1),
    "Upstroke/downstroke": (2.7, 0.55, -0.75, -0.25),
    "Input resistance (MΩ)": (230.0, 55.0, -0.2, 0.8),
    "Membrane τ (ms)": (16.0, 4.0, -0.55, 0.55),
    "Rheobase (pA)": (110.0, 28.0, 0.5, -0.6),
    "Sag ratio": (1.15, 0.05, 0.05, -0.7),
    "ISI adaptation": (1.5, 0.3, -0.35, -0.65),
    "Resting potential (mV)": (-65.0, 5.0, 0.25, 0.1),
}
_N_TRUE = 20
_SD_WITHIN_TYPES = 0.45
_SD_OF_FACTORS = 1.08
"""Between and within the types together. Dividing by it makes the loadings correlations."""
_N_PROGRAMMES = 5
"""Patterns of co-expression that have nothing to do with physiology. Each takes in a tenth of the genes."""
_READS_PER_MOLECULE = 60


def simulate_patchseq(n_cells: int = 300, n_genes: int = 2000, *, rng: int | np.random.Generator | None = 0) -> MuData:
    """Simulate a Patch-seq experiment. No value in it comes from a real cell.

    Two latent factors, which differ between four cell types and vary within each, drive 20 genes and the
    electrophysiology. The other genes follow sequencing depth and programmes that have nothing to do with
    physiology. Counts are reads: over-dispersed numbers of molecules, some lost altogether, each amplified.

    Parameters
    ----------
    n_cells
        The number of cells.
    n_genes
        The number of genes, at least 20.
    rng
        The seed.

    Returns
    -------
    `"rna"` has read counts, `obs["cell_type"]`, `obs["mouse"]`, and `var["true_gene"]`, which marks the
    20 genes. `"ephys"` has 12 features. `uns["simulated"]` is true.

    Examples
    --------
    >>> import scrrr as sr
    >>> mdata = sr.datasets.simulate_patchseq()
    >>> mdata["rna"].shape, mdata["ephys"].shape
    ((300, 2000), (300, 12))
    """
    n_cells = whole_number("n_cells", n_cells, 1)
    n_genes = whole_number("n_genes", n_genes, _N_TRUE)
    generator = np.random.default_rng(rng)
    types = generator.integers(len(_TYPES), size=n_cells)
    centres = np.array(list(_TYPES.values()))[types]
    factors = (centres + generator.normal(0, _SD_WITHIN_TYPES, (n_cells, 2))) / _SD_OF_FACTORS
    true = np.isin(np.arange(n_genes), generator.choice(n_genes, _N_TRUE, replace=False))

    mean, sd, *loadings = np.array(list(_FEATURES.values())).T
    noise = generator.normal(size=(n_cells, len(mean))) * np.sqrt(1 - np.square(loadings).sum(axis=0))
    cells = pd.Index([f"sim_cell_{i}" for i in range(n_cells)])
    features = mean + sd * (factors @ loadings + noise)
    ephys = AnnData(features, obs=pd.DataFrame(index=cells), var=pd.DataFrame(index=list(_FEATURES)))
    obs = {
        "cell_type": pd.Categorical.from_codes(types, list(_TYPES)),
        "mouse": pd.Categorical([f"sim_mouse_{i:02}" for i in generator.integers(15, size=n_cells)]),
    }
    var = pd.DataFrame({"true_gene": true}, index=[f"Sim{i}" for i in range(n_genes)])
    rna = AnnData(_reads(factors, true, generator), pd.DataFrame(obs, index=cells), var)
    return MuData({"rna": rna, "ephys": ephys}, uns={"simulated": True})


def _reads(factors: np.ndarray, true: np.ndarray, generator: np.random.Generator) -> sparse.csr_matrix:
    """Draw read counts in which the `true` genes follow the factors, each in a direction of its own."""
    n_cells = len(factors)
    n_genes = len(true)
    angles = np.linspace(0, 2 * np.pi, _N_TRUE, endpoint=False) + generator.normal(0, 0.1, _N_TRUE)
    directions = np.array([np.cos(angles), np.sin(angles)])

    programmes = generator.normal(0, 0.7, (_N_PROGRAMMES, n_genes))
    programmes *= generator.random(programmes.shape) < 0.1
    log_mean = generator.normal(0, 1.2, n_genes) + generator.normal(size=(n_cells, _N_PROGRAMMES)) @ programmes
    log_mean[:, true] = generator.normal(1.5, 0.3, _N_TRUE) + 1.6 * factors @ directions
    log_depth = generator.normal(0, 0.35, (n_cells, 1))
    expected = np.exp(log_mean + log_depth)

    molecules = generator.poisson(generator.gamma(2, expected / 2))  # a negative binomial
    dropout = 0.6 / (1 + expected)
    molecules *= generator.random(molecules.shape) > dropout
    reads = sparse.csr_matrix(molecules, dtype=np.int32)
    reads.data = np.ceil(generator.gamma(reads.data, _READS_PER_MOLECULE)).astype(np.int32)
    return reads
