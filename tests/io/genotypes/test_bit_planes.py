import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from numcodecs import blosc

from dgxe.io.genotypes.bit_planes import call_chunks, has_planes
from dgxe.stats.blocks import Block
from tests.cohorts import as_dataset, draw_calls


@given(st.integers(1, 12), st.integers(512, 30_000), st.sampled_from([0, 0.0001, 0.3, 1]))
@example(1, 262_193, 0.3)  # the last block has eight bytes
def test_blosc_decodes_the_chunks_to_the_calls(quarter_rows, n_samples, missing):
    calls = draw_calls(np.random.default_rng(n_samples), 4 * quarter_rows, n_samples, missing)
    block, expected = Block.from_calls(calls), as_dataset(calls).call_genotype.values
    assert has_planes(block)
    chunks = call_chunks(block)
    assert blosc.decompress(chunks["call_genotype"]) == expected.tobytes()
    assert blosc.decompress(chunks["call_genotype_mask"]) == (expected < 0).tobytes()
