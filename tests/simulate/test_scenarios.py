import numpy as np
import pytest
import statsmodels.api as sm

import dgxe
from dgxe.simulate import Scenario, scenario, scenario_cohort


@pytest.mark.parametrize("exposed", [0.3, None])
def test_each_term_explains_its_share(exposed):
    chosen = Scenario(n_samples=200_000, exposed=exposed, r2_g=0.1, r2_e=0.2, r2_gxe=0.3)
    calls, exposure, trait = chosen.draw(np.random.default_rng(0))
    terms = [calls, exposure, (calls - calls.mean()) * (exposure - exposure.mean())]
    np.testing.assert_allclose(np.corrcoef(trait, terms)[0, 1:], np.sqrt([0.1, 0.2, 0.3]), atol=0.01)
    assert (trait.var(), calls.mean() / 2) == pytest.approx((1, 0.231), rel=0.02)


def test_counting_the_major_allele_inflates_the_exposures_effect():
    chosen = scenario("quantitative-1", n_samples=200_000, major_allele=True)
    _, exposure, trait = chosen.draw(np.random.default_rng(0))
    assert sm.OLS(trait, sm.add_constant(exposure)).fit().rsquared == pytest.approx(0.06, abs=0.005)


def test_the_written_cohort_scans_to_its_causal_variant(tmp_path):
    causal = scenario_cohort(scenario("crossing-1", n_samples=1_001, n_variants=300, r2_gxe=0.1), tmp_path)
    design = dgxe.make_design(tmp_path / "pheno.tsv", traits="trait", exposure="exposure")
    results = dgxe.scan_variants(tmp_path / "cohort.bed", design, progress=False)
    results = results.sel(traits="trait", tests="interaction", terms="interaction")
    top = results.isel(variants=int(results.neg_log10_p.argmax("variants")))
    assert (top.variant_id, results.sizes["variants"]) == (causal, 300)
    assert top.beta == pytest.approx(np.sqrt(0.1 / (2 * 0.231 * 0.769 * 0.21)), abs=3 * float(top.se))


@pytest.mark.parametrize(
    "change", [{"maf": 0.6}, {"r2_g": 0.99}, {"exposed": 1}, {"n_samples": 5}, {"r2_e": -1}]
)
def test_impossible_scenarios_are_refused(change):
    with pytest.raises(dgxe.DgxeError, match="must"):
        scenario("crossing-1", **change)
