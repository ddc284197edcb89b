import numpy as np
import pytest

from tests.cohorts import draw_calls
from tests.genotype_files import write_bed


@pytest.fixture
def calls():
    return draw_calls(np.random.default_rng(1), 300, 43)


@pytest.fixture
def bed(tmp_path, calls):
    return write_bed(tmp_path / "cohort", calls, contigs=["1"] * 200 + ["2"] * 100)
