import pytest

from dgxe.io.contigs import canonical_contig

SPELLINGS = {
    "1": ["1", "chr1", "CHR1", "01", 1],
    "X": ["X", "x", "chrX", "23", "chr23"],
    "XY": ["XY", "25"],
    "MT": ["MT", "M", "chrM", "26"],
    "0": ["0"],
    "Un_gl000220": ["chrUn_gl000220", "Un_gl000220"],
}


@pytest.mark.parametrize("expected", SPELLINGS)
def test_spellings_of_one_chromosome_agree(expected):
    assert {canonical_contig(name) for name in SPELLINGS[expected]} == {expected}
