"""Other programs' column layouts: GWAS-SSF and GEM. Each holds one trait, and only tested variants."""

import json
import re
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgxe import __version__
from dgxe.errors import DgxeError
from dgxe.io.contigs import canonical_contig
from dgxe.io.flat_results import Columns, FlatResults
from dgxe.io.tables import matches
from dgxe.schema import VARIANT_LABELS

VARIABLES = [*VARIANT_LABELS, "status", "n", "effect_allele_frequency", "beta", "se", "neg_log10_p"]
_SSF_CHROMOSOMES = {str(number): number for number in range(1, 23)} | {"Y": 24, "MT": 25}
_SSF_CHROMOSOMES |= dict.fromkeys(("X", "XY", "PAR1", "PAR2"), 23)


@dataclass
class GwasSsf:
    """Version 1.1 of the GWAS Catalog's format, for one test of one term."""

    flat: FlatResults
    test: str
    unfit: int = 0
    is_sorted: bool = True
    last: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))

    def __post_init__(self) -> None:
        if self.test not in self.flat.labels("terms"):
            single = [test for test in self.flat.labels("tests") if test in self.flat.labels("terms")]
            raise DgxeError(
                f"GWAS-SSF holds one effect for each variant, and the {self.test} test has no single effect. "
                f"Choose {' or '.join(single)} with --test, or another format"
            )

    def __call__(self, batch: dict[str, Any]) -> Columns:
        contigs = pa.array(batch["chromosome"], pa.string()).dictionary_encode()
        numbers = [_SSF_CHROMOSOMES.get(canonical_contig(name), 0) for name in contigs.dictionary.to_pylist()]
        chromosome, position = (
            np.array(numbers, np.int64)[contigs.indices.to_numpy()],
            batch["base_pair_location"],
        )
        alleles = {name: pc.ascii_upper(pa.array(batch[name], pa.string())) for name in VARIANT_LABELS[3:]}
        fits = np.logical_and.reduce(
            [chromosome > 0, position > 0, *(matches(a, "^[ACGT]+$") for a in alleles.values())]
        )
        tested = np.isfinite(
            batch[f"beta_{self.test}"] + batch[f"se_{self.test}"] + batch[f"neg_log10_p_{self.test}"]
        )
        self.unfit += int(np.count_nonzero(tested & ~fits))
        order = np.concatenate([self.last, ((chromosome << 48) + position)[tested & fits]])
        self.is_sorted, self.last = self.is_sorted and bool((np.diff(order) >= 0).all()), order[-1:]
        columns = {
            "chromosome": chromosome,
            "base_pair_location": position,
            **{name: values.to_numpy(zero_copy_only=False) for name, values in alleles.items()},
            "beta": batch[f"beta_{self.test}"],
            "standard_error": batch[f"se_{self.test}"],
            "effect_allele_frequency": batch["effect_allele_frequency"],
            "p_value": batch[f"p_{self.test}"],
            "rsid": np.where(
                matches(pa.array(batch["variant_id"], pa.string()), "^rs[0-9]+$"), batch["variant_id"], None
            ),
            "n": batch["n"],
            "marker_name": batch["variant_id"],
        }
        return {name: values[tested & fits] for name, values in columns.items()}

    def metadata(self, file_name: str, md5: str) -> bytes:
        """The YAML file that goes with the table. What results cannot know is left empty."""
        attrs, trait = self.flat.results.attrs, self.flat.labels("traits")[0]
        cohorts = [cohort for cohort in attrs.get("cohorts", ()) if trait in cohort["traits"]]
        cohort: dict[str, Any] = max(cohorts, key=lambda candidate: candidate["n"], default={})
        sample = {"sample_ancestry_category": None, "sample_size": cohort.get("n")}
        if coding := cohort.get("codings", {}).get(trait):
            cases = coding["n_cases"]
            sample |= {"case_control_study": True, "case_count": cases, "control_count": cohort["n"] - cases}
        design = attrs.get("design", {})
        exposures = design.get("exposures", [])
        fields = {
            "trait_description": [
                f"{trait} x {exposures[0]} interaction" if self.test == "interaction" and exposures else trait
            ],
            "genome_assembly": None,
            "coordinate_system": "1-based",
            "genotyping_technology": None,
            "samples": [sample],
            "analysis_software": f"dgxe {__version__}",
            "adjusted_covariates": [
                *exposures,
                *design.get("interaction_covariates", ()),
                *design.get("covariates", ()),
            ],
            "data_file_name": file_name,
            "data_file_md5sum": md5,
            "file_type": "GWAS-SSF v1.1",
            "is_harmonised": False,
            "is_sorted": self.is_sorted,
        }
        # JSON values are YAML values.
        return "".join(
            f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items()
        ).encode()


def gem_columns(batch: dict[str, Any], flat: FlatResults) -> Columns:
    """The columns of GEM's meta-analysis output that these results have."""
    attrs = flat.results.attrs
    robust = "" if attrs.get("options", {}).get("inference") == "classic" else "robust_"
    exposure = next(iter(attrs.get("design", {}).get("exposures", ())), "E")
    terms = {"main": "G"} if "main" in flat.labels("terms") else {}
    for term in flat.labels("terms"):
        if term.startswith("interaction"):
            terms[term] = "G-" + re.sub(r"\s", "_", term.partition(":")[2] or exposure)
    names = {
        "SNPID": "variant_id",
        "RSID": "variant_id",
        "CHR": "chromosome",
        "POS": "base_pair_location",
        "Non_Effect_Allele": "other_allele",
        "Effect_Allele": "effect_allele",
        "N_Samples": "n",
        "AF": "effect_allele_frequency",
        "Beta_Marginal": "beta_marginal",
        f"{robust}SE_Beta_Marginal": "se_marginal",
        **{f"Beta_{label}": f"beta_{term}" for term, label in terms.items()},
        **{f"{robust}SE_Beta_{label}": f"se_{term}" for term, label in terms.items()},
        **{
            f"{robust}Cov_Beta_{terms[a]}_{terms[b]}": f"covariance_{a}_{b}"
            for a, b in combinations(terms, 2)
        },
        **{f"{robust}P_Value_{test.title()}": f"p_{test}" for test in ("marginal", "interaction", "joint")},
    }
    tested = batch["status"] == "ok"
    return {name: batch[ours][tested] for name, ours in names.items() if ours in batch}
