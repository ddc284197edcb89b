import numpy as np
from click.testing import CliRunner

import dgxe
from dgxe.cli.main import main
from tests.cohorts import draw_calls
from tests.genotype_files import write_bed


def test_import_takes_only_the_chosen_chromosomes(tmp_path):
    bed = write_bed(tmp_path / "cohort", draw_calls(np.random.default_rng(0), 5, 8), contigs=list("11223"))
    command = ["import", str(bed), "--chr", "2,3", "--out", str(tmp_path / "part.vcz")]
    assert CliRunner().invoke(main, command).exit_code == 0
    assert dgxe.inspect(tmp_path / "part.vcz")["chromosomes"] == {"2": 2, "3": 1}


def test_flags_about_a_gene_file_need_one():
    command = "run cohort.bed --pheno pheno.tsv --pheno-name y --gene-types protein_coding --out study"
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 2 and "need --genes" in result.output
