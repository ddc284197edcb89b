"""The 1000 Genomes subset in Debian's bolt-lmm-example, against PLINK 2."""

import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from dgxe.cli.main import main

ARCHIVE = Path("/usr/share/doc/bolt-lmm/examples/examples.tar.xz")
pytestmark = pytest.mark.skipif(
    not (ARCHIVE.exists() and shutil.which("plink2")), reason="needs Debian's bolt-lmm-example and plink2"
)


def dgxe(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_a_study_equals_plink2(tmp_path, shared_data, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(filter="data")
    pheno, genes = "EUR_subset.pheno.covars", shared_data / "genes" / "glist-hg19"
    dgxe("import", "EUR_subset.bed", "--out", "cohort.vcz")
    dgxe(
        *f"run cohort.vcz --pheno {pheno} --pheno-name PHENO --exposure QCOV2 --covar-name QCOV1".split(),
        *(
            "--inference",
            "classic",
            "--adjust",
            "linear",
            "--chr",
            "21,22",
            "--genes",
            genes,
            "--out",
            "study",
        ),
    )
    subprocess.run(
        f"plink2 --bfile EUR_subset --pheno {pheno} --pheno-name PHENO --covar {pheno} "
        "--covar-name QCOV1 QCOV2 --glm interaction omit-ref --parameters 1-3,5 --tests 1,4 "
        "--chr 21,22 --threads 1 --out plink".split(),  # on some BLAS builds its threads race
        check=True,
        capture_output=True,
    )

    ours = (
        pd.read_table("study/variants.tsv.gz")
        .set_index("variant_id")
        .query("status == 'ok' and n == n.max()")
    )
    plink = pd.read_table("plink.PHENO.glm.linear").set_index(["TEST", "ID"])
    interaction, joint = plink.loc["ADDxQCOV2"].loc[ours.index], plink.loc["USER_2DF"].loc[ours.index]
    assert len(ours) > 1000
    assert (ours.effect_allele == interaction.A1).all() and (ours.n == interaction.OBS_CT).all()
    np.testing.assert_allclose(ours.beta_interaction, interaction.BETA, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(ours.se_interaction, interaction.SE, rtol=1e-4)
    np.testing.assert_allclose(ours.p_interaction, interaction.P, rtol=1e-4)
    # PLINK 2.00a3.5 gives this F statistic n residual df, not n - 5, so its p is a little off.
    np.testing.assert_allclose(ours.statistic_joint, joint.T_OR_F_STAT, rtol=1e-4)
    assert (pd.read_table("study/genes.tsv").status == "ok").sum() > 50
