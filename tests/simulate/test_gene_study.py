import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from dgxe import DgxeError
from dgxe.cli.main import main
from dgxe.simulate import gene_study, linked_genotypes
from tests.cohorts import as_dataset

SMALL = {"samples": [300], "variances": [1], "effects": [0, 2], "progress": False}


def test_curves_are_found_by_the_curved_models_and_size_holds():
    table = gene_study(**SMALL, inference="robust", replicates=30, threads=1).set_index(["effect", "model"])
    assert table.loc[0, "interaction"].max() <= 0.2
    assert table.loc[2, "interaction"][["VC-sPCR", "VC-PCR"]].min() >= 0.9
    assert table.loc[2, "interaction"]["linear"] < 0.9


def test_the_result_depends_on_the_seed_and_not_on_the_workers(cluster):
    genotypes = as_dataset(linked_genotypes(np.random.default_rng(0), 40, 150))
    options = SMALL | {"effects": [0.5], "replicates": 4, "alpha": 0.3, "regions": "1:5000-40000"}
    local = gene_study(genotypes, **options, threads=1)
    pd.testing.assert_frame_equal(gene_study(genotypes, **options, scheduler=cluster), local)
    assert not gene_study(genotypes, **options, threads=1, seed=1).equals(local)
    with pytest.raises(DgxeError, match="wider region"):
        gene_study(genotypes, regions="1:1000-5000")


def test_command_line(tmp_path):
    command = (
        f"simulate genes --samples 100 --variances 1 --effects 1 --replicates 2 --out {tmp_path / 't.tsv'}"
    )
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 0, result.output
    assert list(pd.read_table(tmp_path / "t.tsv").model) == ["VC-sPCR", "VC-PCR", "linear"]
    assert CliRunner().invoke(main, ["simulate", "genes", "--samples", "5"]).exit_code == 2
