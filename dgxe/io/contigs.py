"""One spelling for each chromosome, so that files from different tools can be matched."""

# PLINK's numbers for the human chromosomes that have letters.
_ALIASES = {"23": "X", "24": "Y", "25": "XY", "26": "MT", "M": "MT"}
_LETTERED = {"X", "Y", "XY", "M", "MT", "PAR1", "PAR2"}


def canonical_contig(name: object) -> str:
    """For example "chr1" and "01" give "1", "23" gives "X" and "chrM" gives "MT"."""
    text = str(name).strip()
    if text[:3].lower() == "chr" and len(text) > 3:
        text = text[3:]
    if text.isdecimal():
        text = str(int(text))
    elif text.upper() in _LETTERED:
        text = text.upper()
    return _ALIASES.get(text, text)
