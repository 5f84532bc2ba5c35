import attrs
import numpy as np

from fusionkit import Array, Extractor, Meaning, QualityEstimator, Recording, State, provides, uses
from fusionkit_plugins.dsp.framing import cosine_basis, log_bands

_TERMS = 10


@attrs.frozen
class Channel(QualityEstimator):
    """The long-term spectrum's mean and deviation as cosine terms, and the UBM's likelihood."""

    name = "channel"

    ubm: Extractor = uses("ubm", "The background model", needs="likelihood")

    @property
    def attributes(self) -> tuple[str, ...]:
        terms = [f"{kind}{n}" for kind in ("mean", "deviation") for n in range(_TERMS)]
        return (*terms, "likelihood")

    @property
    def meanings(self) -> dict[str, Meaning]:
        return {
            f"{kind}{n}": Meaning(
                f"Spectrum: {kind}, term {n}",
                "",
                "Cosine terms of the spectrum's mean and spread, which follow the microphone.",
                technical=True,
            )
            for kind in ("mean", "deviation")
            for n in range(_TERMS)
        } | {
            "likelihood": Meaning(
                "Fit to the background model",
                "log-likelihood",
                "Lower for sound that is unlike the training speech.",
            )
        }

    def measure(self, state: State, recording: Recording) -> Array:
        spectra = log_bands(recording.samples(8000), 8000)
        basis, likelihood = (
            cosine_basis(spectra.shape[1], _TERMS),
            recording.features(self.ubm)["likelihood"],
        )
        fit = likelihood.mean() if len(likelihood) else np.nan
        return np.asarray(np.r_[spectra.mean(0) @ basis, spectra.std(0) @ basis, fit])


fusionkit_components = provides(Channel)
