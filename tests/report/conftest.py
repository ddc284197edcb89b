import pytest

import dgxe
from tests.drawn_results import small_study


@pytest.fixture(scope="package")
def full_report(tmp_path_factory):
    """A report with every section, whose names are all markup."""
    study, out = small_study(), tmp_path_factory.mktemp("report") / "report.html"
    decided = dgxe.two_step(study.variants)
    loci = dgxe.clump(decided, study.genotypes, study.gene_table, threads=1, progress=False)
    fits = {"gene_fits": [study.gene_fit], "variant_fits": [study.variant_fit]}
    dgxe.write_report(out, variants=decided, genes=study.genes, loci=loci, **fits)
    return out
