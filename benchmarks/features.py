"""What is timed. Each feature is one call, from which both its command line and its Python form follow."""

from dataclasses import dataclass, field
from typing import Any

COVARIATES = [f"c{number}" for number in range(1, 13)]
_FLAGS = {"traits": "--pheno-name", "covariates": "--covar-name"}
_LINEAR = {"adjust": "linear"}
_TEN_TRAITS = ["y", *(f"y{number}" for number in range(1, 10))]


@dataclass(frozen=True)
class Feature:
    """`source` is a file in the benchmark's folder; PLINK 2 scans `reference` for comparison."""

    command: str
    source: str
    options: dict[str, Any] = field(default_factory=dict)
    traits: list[str] = field(default_factory=lambda: ["y"])
    reference: str | None = None
    out: str = "out.zarr"

    @property
    def design(self) -> dict[str, Any]:
        return {"traits": self.traits, "exposure": "e", "covariates": COVARIATES}

    def arguments(self, threads: int) -> list[str]:
        options = self.options | {"out": self.out, "overwrite": True}
        if self.command.startswith("scan"):
            options |= {"pheno": "pheno.tsv"} | self.design
        if self.command not in ("export", "report"):
            options["threads"] = threads
        arguments = [self.command, self.source]
        for name, value in options.items():
            arguments.append(_FLAGS.get(name, f"--{name}"))
            if value is not True:
                arguments.append(",".join(value) if isinstance(value, list) else str(value))
        return arguments

    def call(self, threads: int) -> None:
        import dgxe

        output = {"out": self.out, "overwrite": True}
        match self.command:
            case "scan" | "scan-genes":
                scan = dgxe.scan_variants if self.command == "scan" else dgxe.scan_genes
                design = dgxe.make_design("pheno.tsv", **self.design)
                scan(dgxe.open_genotypes(self.source), design, **self.options, **output, threads=threads)
            case "import":
                dgxe.import_genotypes(self.source, **output, threads=threads)
            case "two-step":
                dgxe.export_results(dgxe.two_step(dgxe.open_results(self.source)), **output)
            case "export":
                dgxe.export_results(self.source, **output)
            case "report":
                dgxe.write_report(variants=dgxe.open_results(self.source), **output)
            case "plots":
                for plot in (dgxe.plot.manhattan, dgxe.plot.qq):
                    plot(dgxe.open_results(self.source)).figure.savefig(self.out)


def _scan(
    source: str, options: dict[str, Any], reference: str | None = "common/cohort.bed", **more: Any
) -> Feature:
    return Feature("scan", source, options, reference=reference, **more)


# In an order in which each finds its input.
FEATURES = {
    "import": Feature("import", "common/cohort.bed", out="common.vcz"),
    "linear .bed": _scan("common/cohort.bed", _LINEAR, out="results.zarr"),
    "linear store": _scan("common.vcz", _LINEAR),
    "linear .pgen": _scan("common/plink2.pgen", _LINEAR),
    "defaults": _scan("common/cohort.bed", {}),
    "classic": _scan("common/cohort.bed", _LINEAR | {"inference": "classic"}),
    "screens": _scan("common/cohort.bed", _LINEAR | {"screens": ["levene", "quail"]}),
    "nonlinear": _scan("common/cohort.bed", _LINEAR | {"nonlinear": True}),
    "ten traits": _scan("common/cohort.bed", _LINEAR, None, traits=_TEN_TRAITS),
    "ten traits, classic": _scan(
        "common/cohort.bed", _LINEAR | {"inference": "classic"}, None, traits=_TEN_TRAITS
    ),
    "binary": _scan("common/cohort.bed", _LINEAR, traits=["case"]),
    "rare variants": _scan("rare/cohort.bed", _LINEAR, "rare/cohort.bed"),
    "BGEN dosages": _scan("dosages/cohort.bgen", _LINEAR, "dosages/cohort.bgen"),
    "BGEN, rare": _scan("rare-dosages/cohort.bgen", _LINEAR, "rare-dosages/cohort.bgen"),
    "BCF": _scan("calls/cohort.bcf", _LINEAR, "calls/cohort.bcf"),
    "genes": Feature(
        "scan-genes", "linked/cohort.bed", {"genes": "linked/genes.txt"}, reference="linked/cohort.bed"
    ),
    "two-step": Feature("two-step", "results.zarr", out="hits.tsv"),
    "export": Feature("export", "results.zarr", out="table.tsv.gz"),
    "plots": Feature("plots", "results.zarr", out="plot.png"),
    "report": Feature("report", "results.zarr", out="report.html"),
}
