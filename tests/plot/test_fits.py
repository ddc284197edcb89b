"""The figures of one gene or one variant."""

import numpy as np
import pytest
from matplotlib import pyplot

import dgxe
from dgxe.plot import effect_curves, loadings, trait_by_genotype
from tests.drawn_results import EXPOSURE, GENE, TRAIT, VARIANT, small_study


def intervals(ax):
    """(series, points, 2): the ends of the error bars."""
    return np.array([np.array(bars.lines[2][0].get_segments())[:, :, 1] for bars in ax.containers])


def ticks(ax):
    return [tick.get_text() for tick in ax.get_xticklabels()]


def test_a_genes_curves_and_bands_are_those_of_its_fit():
    fit = small_study().gene_fit
    ax, curve = effect_curves(fit, 2), fit.curves.sel(components=2)
    np.testing.assert_array_equal(ax.lines[0].get_xydata().T, [curve["exposure"], curve["beta"]])
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {
        *curve["lower"].values,
        *curve["upper"].values,
    }
    assert (ax.get_xlabel(), ax.get_title("left").split(",")[0]) == (EXPOSURE, GENE)


def test_the_strongest_component_comes_first():
    fit = small_study().gene_fit
    strongest = fit.tests["component_neg_log10_p"].sel(component_tests="interaction").idxmax().item()
    assert effect_curves(fit).get_legend().get_texts()[0].get_text().startswith(f"Component {strongest:.0f},")


def test_a_variants_curve_has_its_line_and_strata():
    fit = small_study().variant_fit
    ax = effect_curves(fit)
    np.testing.assert_array_equal(
        [line.get_ydata() for line in ax.lines[:2]], [fit["beta"], fit["linear_beta"]]
    )
    np.testing.assert_allclose(intervals(ax)[0].T, [fit["stratum_lower"], fit["stratum_upper"]])
    assert ax.get_title("left").startswith(VARIANT) and TRAIT in ax.get_ylabel()


@pytest.mark.parametrize(("exposure", "levels"), [("diet", ["$a$", "<c>", "_b"]), ("smoker", ["0", "1"])])
def test_a_discrete_exposure_gets_an_interval_at_each_level(exposure, levels):
    study = small_study()
    design = study.design(exposure, "disease")
    gene = dgxe.fit_gene(study.genotypes, design, study.gene_table, GENE)
    variant = dgxe.fit_variant(study.genotypes, design, VARIANT)
    for ax, curve in [
        (effect_curves(gene, 1), gene.curves.sel(components=1)),
        (effect_curves(variant), variant),
    ]:
        np.testing.assert_allclose(intervals(ax)[0].T, [curve["lower"], curve["upper"]])
        assert ticks(ax) == levels and ax.get_ylabel().startswith("Log odds ratio")
    assert [text.get_text() for text in trait_by_genotype(variant).get_legend().get_texts()] == levels


def test_transforms_are_named_on_the_axes():
    study = small_study()
    design = study.design(traits=TRAIT, trait_transform="rint", exposure_transform="log")
    ax = effect_curves(dgxe.fit_variant(study.genotypes, design, VARIANT))
    assert ax.get_xlabel() == f"log({EXPOSURE})" and "rank-normal" in ax.get_ylabel()


def test_means_by_genotype_and_stratum():
    fit = small_study().variant_fit
    ax = trait_by_genotype(fit)
    np.testing.assert_allclose(intervals(ax).mean(axis=2), fit["mean"])
    np.testing.assert_allclose(np.ptp(intervals(ax), axis=2), 2 * 1.959964 * fit["mean_se"], rtol=1e-6)
    assert [tick.split("\n")[0] for tick in ticks(ax)] == ["A/A", "A/G", "G/G"]


def test_loadings_line_up_with_the_variants_tests():
    fit = small_study().gene_fit
    axes = pyplot.subplots(2)[1]
    above, below = loadings(fit, ax=axes)
    assert [above, below] == list(axes) and above.get_xlim() == below.get_xlim()
    np.testing.assert_array_equal(
        above.lines[0].get_ydata(), fit.variants["neg_log10_p"].sel(tests="interaction")
    )
    np.testing.assert_array_equal(below.images[0].get_array(), fit.variants["loading"])
    assert ticks(below) == list(fit.variants["variant_id"].values)
    assert below.images[0].norm(0) == 0.5


def test_refusals():
    study = small_study()
    for plot, fit, options, message in [
        (effect_curves, study.genes, {}, "takes what fit_gene or fit_variant returned"),
        (effect_curves, study.gene_fit, {"components": 0}, "Give numbers from 1 to"),
        (effect_curves, study.variant_fit, {"components": 1}, "is for genes"),
        (trait_by_genotype, study.gene_fit, {}, "takes what fit_variant returned"),
        (loadings, study.variant_fit, {}, "takes what fit_gene returned"),
        (loadings, study.gene_fit, {"ax": pyplot.subplots()[1]}, "two panels"),
    ]:
        with pytest.raises(dgxe.DgxeError, match=message):
            plot(fit, **options)
    assert len(pyplot.get_fignums()) == 1
