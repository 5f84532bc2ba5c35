from typing import Any, Literal

import attrs
import numpy as np

from fusionkit import Array, Degradation, State, provides, resample, setting

# FFmpeg's encoder and decoder, the sample rate, and the bit rates.
_CODECS = {
    "opus": ("libopus", "libopus", 16000, (6000, 8000, 12000)),
    "mp3": ("libmp3lame", "mp3", 16000, (8000, 16000)),
    "g723.1": ("g723_1", "g723_1", 8000, (6300,)),
    "vselp": ("real_144", "real_144", 8000, (8000,)),
}


@attrs.frozen
class LowRate(Degradation):
    """A round trip through a codec at 6 to 16 kbit/s, as in internet calls and voice messages."""

    name = "low-rate"

    codecs: tuple[Literal["opus", "mp3", "g723.1", "vselp"], ...] = setting(
        ("opus", "mp3", "g723.1", "vselp"), "One of these is drawn"
    )

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        import av

        writer, reader, own_rate, bit_rates = _CODECS[self.codecs[rng.integers(len(self.codecs))]]
        encoder: Any = av.CodecContext.create(writer, "w")
        decoder: Any = av.CodecContext.create(reader, "r")
        for codec in (encoder, decoder):
            codec.sample_rate, codec.layout = own_rate, "mono"
        encoder.format, encoder.bit_rate = (
            encoder.codec.audio_formats[0],
            int(rng.choice(bit_rates)),
        )
        gain = 0.7 / (np.abs(samples).max() + 1e-12)
        scaled = np.ascontiguousarray(resample(samples, rate, own_rate) * gain, np.float32)
        frame = av.AudioFrame.from_ndarray(scaled[None], "flt", "mono")
        frame.sample_rate = own_rate
        converter = av.AudioResampler("flt", "mono", rate)
        packets = [*encoder.encode(frame), *encoder.encode(None)]
        frames = (
            f for p in packets for decoded in decoder.decode(p) for f in converter.resample(decoded)
        )
        decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
        return np.resize(decoded / gain, len(samples))


fusionkit_components = provides(LowRate)
