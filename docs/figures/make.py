"""Draw the README's figure: `dgxe demo --out demo && python docs/figures/make.py demo`."""

import sys
from pathlib import Path

from matplotlib import pyplot

import dgxe

folder = Path(sys.argv[1])
genes = dgxe.read_genes(folder / "genes.bed")
design = dgxe.make_design(
    folder / "pheno.tsv", traits="bmi", exposure="activity", covariates=["age", "sex", "pc1", "pc2"]
)
curved = dgxe.top_hits(dgxe.open_results(folder / "genes.zarr"), test="nonlinear", n=1)["gene_id"].item()

figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 2.9), width_ratios=(5, 3), layout="constrained")
dgxe.plot.manhattan(dgxe.two_step(dgxe.open_results(folder / "variants.zarr")), ax=left)
dgxe.plot.effect_curves(dgxe.fit_gene(folder / "cohort.bed", design, genes, curved), ax=right)
figure.savefig(Path(__file__).with_name("demo.png"), dpi=130, metadata={"Software": None})
