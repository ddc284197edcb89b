import click
from click.testing import CliRunner

from dgxe.cli.design_options import design_options, pop_design
from dgxe.design import make_design
from tests.design.helpers import people, saved


@click.command()
@design_options
@click.option("--other")
def show(**options):
    click.echo(f"{pop_design(options).fingerprint()} {options}")


def test_flags_reach_make_design(tmp_path):
    table = people()
    table.loc[:1, ["age", "activity"]] = [[-1, -3], [-3, -1]]
    pheno, covar = saved(table[["IID", "bmi", "activity"]], tmp_path), saved(table, tmp_path, "covar.tsv")
    (tmp_path / "keep").write_text("001\n")
    flags = (
        f"--pheno {pheno} --pheno-name bmi --exposure activity --covar {covar} --covar-name age,pc1 "
        f"--interaction-covar smoker --categorical age --id-column IID --keep {tmp_path / 'keep'} "
        "--missing-codes age,activity=-1,-3 --missing-codes pc1=none --trait-transform rint "
        "--exposure-transform log --other left"
    )
    expected = make_design(
        table,
        traits="bmi",
        exposure="activity",
        covariates=["age", "pc1"],
        interaction_covariates="smoker",
        categorical="age",
        keep=["001"],
        missing_codes={"age": [-1, -3], "activity": [-1, -3], "pc1": []},
        trait_transform="rint",
        exposure_transform="log",
    )
    assert CliRunner().invoke(show, flags.split()).stdout == f"{expected.fingerprint()} {{'other': 'left'}}\n"


def test_missing_codes_need_a_column():
    result = CliRunner().invoke(show, ["--pheno", "p", "--pheno-name", "y", "--missing-codes", "-9"])
    assert result.exit_code == 2 and "names no column" in result.output
