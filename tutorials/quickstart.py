"""From counts to a bibiplot, on simulated cells. Runs offline, and writes into the current folder."""

import warnings

import scrrr as sr

warnings.filterwarnings("ignore", module="mudata")  # its notices about its own future, on every write

mdata = sr.datasets.simulate_patchseq()  # real data: sr.datasets.scala2020()
sr.pp.recipe_patchseq(mdata)
sr.tl.sparse_rrr(mdata, n_genes=20)
sr.tl.cross_validate(mdata)
sr.tl.bootstrap(mdata)

genes = sr.get.genes(mdata)
n_true = mdata["rna"].var.loc[genes.index, "true_gene"].sum()
print(genes[["norm", "corr_1", "corr_2", "stability"]].head().round(2), end="\n\n")
print(f"Of the {len(genes)} selected genes, {n_true} truly drive the simulated physiology.")
print(f"The best R2 on held-out cells is {mdata.uns['srrr_cv']['summary']['r2'].max():.2f}.")

sr.pl.bibiplot(mdata, color="cell_type", return_fig=True).savefig("bibiplot.png", dpi=150)
mdata.write("quickstart.h5mu")
print("Wrote bibiplot.png and quickstart.h5mu.")
