import numpy as np
import pytest

import dgxe
from dgxe.plot import power_curves
from dgxe.simulate import Scenario, gene_study, power_study

QUIET = {"threads": 1, "progress": False}


@pytest.fixture(scope="module")
def study():
    scenarios = [Scenario(n_samples=n, n_variants=20, r2_gxe=0.02) for n in (600, 200, 400)]
    return power_study(scenarios, replicates=10, screens="marginal", **QUIET)


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("measure", ["power", "fwer"])
def test_each_analysis_is_a_line_along_the_setting_that_varies(study, measure):
    ax = power_curves(study, measure=measure)
    assert ax.get_xlabel() == "People" and labels(ax)[:2] == ["none, bonferroni", "marginal, blended"]
    rows = study[study["method"] == "blended"].sort_values("n_samples")
    line, _, (bars,) = ax.containers[1].lines
    np.testing.assert_array_equal(line.get_xydata(), rows[["n_samples", measure]])
    np.testing.assert_allclose(np.ptp(bars.get_segments(), axis=1)[:, 1], 2 * 1.96 * rows[f"{measure}_se"])


def test_named_scenarios_go_on_the_axis(study):
    ax = power_curves(study.assign(scenario=r"$\n$" + study["n_samples"].astype(str)))
    assert [tick.get_text() for tick in ax.get_xticklabels()] == [r"$\n$600", r"$\n$200", r"$\n$400"]
    assert len(labels(ax)) == 5


def test_the_gene_study_has_a_line_for_each_model():
    genes = gene_study(samples=[100], variances=[1], effects=[0, 3], replicates=2, **QUIET)
    ax = power_curves(genes)
    assert labels(ax) == ["VC-sPCR", "VC-PCR", "linear"]
    np.testing.assert_array_equal(
        ax.lines[2].get_xydata(), genes.query("model == 'linear'")[["effect", "interaction"]]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "screen"}, "Several rows share one point"),
        ({"x": "n"}, "no column 'n'"),
        ({"measure": "z"}, "no column"),
    ],
)
def test_refusals(study, options, message):
    with pytest.raises(dgxe.DgxeError, match=message):
        power_curves(study, **options)
