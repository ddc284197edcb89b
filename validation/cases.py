"""The calibration cases: traits with no interaction that break the papers' assumptions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

ERRORS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "exponential": lambda rng, n: rng.exponential(size=n) - 1,
    "t4": lambda rng, n: rng.standard_t(4, n) / np.sqrt(2),
    "lognormal": lambda rng, n: (rng.lognormal(size=n) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1)),
}


@dataclass(frozen=True)
class Case:
    """`exposure` is "normal", "lognormal" or the share of people exposed."""

    errors: str = "normal"
    exposure: str | float = "normal"
    exposed_variance: float = 1.0
    carrier_variance: float = 1.0
    main_effect: float = 0.0
    structure: bool = False
    curved: bool = False

    def draw_exposure(self, rng: np.random.Generator, n: int) -> np.ndarray:
        if isinstance(self.exposure, float):
            return (rng.random(n) < self.exposure).astype(float)
        return rng.standard_normal(n) if self.exposure == "normal" else rng.lognormal(size=n)

    def draw_trait(
        self, rng: np.random.Generator, exposure: np.ndarray, ancestry: np.ndarray, dosage: np.ndarray
    ) -> np.ndarray:
        mean, sd = self.mean_and_sd(exposure, ancestry, dosage)
        return mean + sd * ERRORS[self.errors](rng, len(exposure))

    def mean_and_sd(
        self, exposure: np.ndarray, ancestry: np.ndarray, dosage: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`dosage` is the variant that has the main or variance effect.

        With `structure` the caller's allele frequencies must follow `ancestry`, which is also a
        covariate; with `curved` the tested genotypes must have correlation 0.1 with the exposure.
        """
        variance = np.where(exposure > np.median(exposure), self.exposed_variance, 1.0)
        variance *= np.where(dosage > 0, self.carrier_variance, 1.0)
        scaled = (exposure - exposure.mean()) / exposure.std()
        mean = 0.1 * scaled + self.main_effect * dosage
        if self.structure:
            mean += 0.3 * ancestry * (1 + scaled)
        if self.curved:
            mean += 0.3 * scaled**2
        return mean, np.sqrt(variance)


CASES = {
    "normal errors": Case(),
    "exponential errors": Case("exponential"),
    "t4 errors": Case("t4"),
    "lognormal errors": Case("lognormal"),
    "variance follows exposure": Case(exposed_variance=2.0),
    "1% exposed": Case("exponential", 0.01, 2.0),
    "10% exposed": Case("exponential", 0.1, 2.0),
    "30% exposed": Case("exponential", 0.3, 2.0),
    "lognormal exposure": Case("exponential", "lognormal", 2.0),
    "carriers with doubled variance": Case("exponential", 0.3, carrier_variance=2.0),
    "0.5 SD main effect": Case(main_effect=0.5),
    "structure with PC x E": Case(structure=True),
    "curved exposure effect": Case(curved=True),
}
