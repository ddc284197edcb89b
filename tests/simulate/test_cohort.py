import numpy as np
import pytest

import dgxe
from dgxe.simulate import demo_cohort, linked_genotypes


def test_linkage_decays_with_distance():
    r2 = np.corrcoef(linked_genotypes(np.random.default_rng(0), 1_500, 1_000)) ** 2
    neighbours, near, far = (np.diag(r2, lag).mean() for lag in (1, 20, 200))
    assert neighbours > 0.2 > near > 0.02 > far


@pytest.mark.parametrize("seed", [1, 2])
def test_the_planted_variants_are_found(tmp_path, seed):
    planted = demo_cohort(tmp_path, seed=seed)
    ids = [planted.interaction_variant, planted.variance_variant, planted.disease_variant]

    def scan(trait, exposure, **options):
        design = dgxe.make_design(tmp_path / "pheno.tsv", traits=trait, exposure=exposure, covariates="age")
        results = dgxe.scan_variants(tmp_path / "cohort.bed", design, extract=ids, progress=False, **options)
        return results.neg_log10_p.sel(traits=trait).to_pandas().set_index(results.variant_id.values)

    bmi = scan("bmi", "activity", screens="quail")
    assert bmi.loc[planted.interaction_variant, "interaction"] > 8
    assert bmi.loc[planted.variance_variant, "quail"] > 8
    assert scan("diabetes", "smoker").loc[planted.disease_variant, "interaction"] > 8
    assert planted.curved_gene in dgxe.read_genes(tmp_path / "genes.bed").gene_id.tolist()
    with pytest.raises(dgxe.DgxeError, match="already exists"):
        demo_cohort(tmp_path)
