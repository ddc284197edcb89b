import numpy as np
import pytest

from dgxe.errors import DgxeError
from tests.design.helpers import cohort_of, people, saved

RNG = np.random.default_rng(0)


def coded(values, *codes):
    """The table with `values` as its covariate x, and a code in each of the first rows."""
    return people().assign(x=[*codes, *np.resize(values, 200)[len(codes) :].tolist()])


@pytest.mark.parametrize(
    "values", [RNG.standard_normal(200), RNG.lognormal(10, 1, 200), [1, 2], [0, 1], ["A", "B"]]
)
def test_a_plain_minus_nine_is_missing_and_said_to_be(values, tmp_path, caplog):
    cohort = cohort_of(saved(coded(values, -9, -9), tmp_path), covariates="x")
    np.testing.assert_array_equal(cohort.columns, np.arange(2, 200))
    assert "x: -9 is read as missing" in caplog.text


@pytest.mark.parametrize("values", [range(8), RNG.gamma(2, 50, 200), RNG.normal(0, 0.01, 200), ["A", "B"]])
@pytest.mark.parametrize("codes", [(-1,), (-1, -3), (-1, -3, -7)])
def test_biobank_codes_must_be_declared(values, codes, tmp_path):
    path = saved(coded(values, *codes), tmp_path)
    with pytest.raises(
        DgxeError, match=f"line 2: column 'x'.*--missing-codes x={','.join(map(str, codes))},"
    ):
        cohort_of(path, covariates="x")
    cohort = cohort_of(path, covariates="x", missing_codes={"x": codes})
    assert cohort.account()["dropped"] == {"missing x": len(codes)}


@pytest.mark.parametrize("values", [RNG.normal(0, 8, 200), range(-12, 30)])
def test_negative_values_of_a_component_or_temperature_stay(values):
    assert len(cohort_of(coded(values, -1, -3, -7, -9), covariates="x").columns) == 200


@pytest.mark.parametrize("values", [[-1, 0], [-1, 1], range(-3, 4)])
def test_signed_scales_stay(values):
    assert len(cohort_of(coded(values), covariates="x").columns) == 200


def test_a_heap_at_minus_nine_among_real_values_must_be_settled():
    with pytest.raises(DgxeError, match="--missing-codes x=-9"):
        cohort_of(coded(RNG.normal(0, 8, 200), *[-9] * 15), covariates="x")


def test_codes_apply_to_their_column_alone():
    table = coded(range(8), -3)
    table.loc[7, "pc1"] = -3
    cohort = cohort_of(table, covariates=["x", "pc1"], missing_codes={"x": -3})
    assert cohort.account()["dropped"] == {"missing x": 1}


def test_an_empty_declaration_keeps_every_number():
    assert len(cohort_of(coded(range(8), -1, -9), covariates="x", missing_codes={"x": []}).columns) == 200


def test_a_code_left_out_of_a_declaration_is_pointed_out(caplog):
    cohort_of(coded(range(8), -1, -7), covariates="x", missing_codes={"x": -1})
    assert "x: -7 may also be codes" in caplog.text
