import shutil

import pytest
from click.testing import CliRunner

import dgxe
from dgxe.cli.main import main
from dgxe.report import findings
from tests.drawn_results import small_study
from tests.report.pages import Page


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(findings, "MOST_TRAITS_DRAWN", 0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A study whose names a spreadsheet or pandas would take for a formula, a number or a missing value."""
    study, out = small_study(), tmp_path_factory.mktemp("run")
    table = study.table.rename(columns={study.variants["traits"].values[0]: "=y"})
    design = dgxe.make_design(table, traits="=y", exposure="smoker")
    genotypes = study.genotypes.assign(variant_id=("variants", [f"{row:03}" for row in range(60)]))
    genes = study.gene_table.assign(gene_id=["NA", "B", "C", "D"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(findings, "MOST_TRAITS_DRAWN", 0)
        dgxe.run_study(genotypes, design, out, genes=genes, screen="levene", method="weighted", threads=1)
    return out


def run(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)


def page(tmp_path, *arguments):
    result = run(*arguments, "--out", tmp_path / "report.html", "--overwrite")
    assert result.exit_code == 0, result.output
    return Page((tmp_path / "report.html").read_text("utf-8"))


def test_a_folder_gives_its_runs_tables_and_methods_again(folder, tmp_path):
    again, first = page(tmp_path, folder), Page((folder / "report.html").read_text("utf-8"))
    assert again.row("000", "1:1,000", "G/A", "NA")
    assert all(row in first.rows for row in again.rows)
    assert again.text.split("We tested")[1] == first.text.split("We tested")[1]
    assert "ranked by Levene's test" in again.text


def test_stores_get_two_step_decisions_unless_they_hold_some(folder, tmp_path):
    variants, genes = folder / "variants.zarr", folder / "genes.zarr"
    assert "ranked by marginal association" in page(tmp_path, genes, variants).text
    assert "shared α equally" in page(tmp_path, folder, "--method", "subset").text
    assert "two steps" not in page(tmp_path, genes).text
    dgxe.save_results(dgxe.adjust_pvalues(dgxe.open_results(variants), "holm"), tmp_path / "holm.zarr")
    assert "Holm's method" in page(tmp_path, tmp_path / "holm.zarr").text


def test_a_rerun_without_genes_does_not_report_the_earlier_runs(folder, tmp_path):
    study, out = small_study(), shutil.copytree(folder, tmp_path / "run")
    dgxe.run_study(study.genotypes, study.design(traits="disease"), out, overwrite=True, threads=1)
    assert "=y" not in page(tmp_path, out).text
    assert "=y" not in page(tmp_path, out, "--method", "subset").text


def test_mistakes_exit_with_2(folder, tmp_path):
    genes, out = folder / "genes.zarr", tmp_path / "report.html"
    for arguments, message in [
        ((tmp_path / "absent", "--out", out), "does not exist"),
        ((folder / "genes.tsv", "--out", out), "does not hold dgxe results"),
        ((genes, genes, "--out", out), "Two of the stores hold genes"),
        ((genes, "--screen", "quail", "--out", out), "need the results of a variant scan"),
        ((folder, "--out", folder / "report.html"), "already exists"),
    ]:
        result = run(*arguments)
        assert result.exit_code == 2 and message in result.output
    assert not out.exists()
