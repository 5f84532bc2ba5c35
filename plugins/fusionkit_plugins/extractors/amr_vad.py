import ctypes
import ctypes.util
from functools import cache

import attrs
import numpy as np

from fusionkit import Array, Extractor, FusionkitError, Recording, State, provides, setting
from fusionkit_plugins.dsp.framing import kept

_RATE, _FRAME = 8000, 160
_SPEECH_MODE = 7


@cache
def _library() -> ctypes.CDLL:
    if not (name := ctypes.util.find_library("opencore-amrnb")):
        raise FusionkitError(
            "The ETSI AMR VAD needs opencore-amr. Install it with `apt install libopencore-amrnb0` "
            "or `brew install opencore-amr`."
        )
    library, pointer = ctypes.CDLL(name), ctypes.c_void_p
    library.Encoder_Interface_init.restype = pointer
    library.Encoder_Interface_Encode.argtypes = [
        pointer,
        ctypes.c_int,
        pointer,
        pointer,
        ctypes.c_int,
    ]
    library.Encoder_Interface_exit.argtypes = [pointer]
    return library


def speech_flags(pcm: Array) -> Array:
    """For each 20 ms of 16-bit samples at 8 kHz, whether the encoder sends it as speech."""
    library = _library()
    frames = pcm[: len(pcm) // _FRAME * _FRAME].astype(
        np.int16
    )  # A copy: the encoder overwrites it.
    address, packet = frames.ctypes.data, ctypes.create_string_buffer(64)
    flags = np.zeros(len(frames) // _FRAME, bool)
    encoder = library.Encoder_Interface_init(1)
    try:
        for number in range(len(flags)):
            start = address + 2 * _FRAME * number
            library.Encoder_Interface_Encode(encoder, _SPEECH_MODE, start, packet, 0)
            flags[number] = (packet.raw[0] >> 3) & 15 == _SPEECH_MODE
    finally:
        library.Encoder_Interface_exit(encoder)
    return flags


@attrs.frozen
class AmrVad(Extractor):
    """The ETSI AMR voice activity detector (option 1, with its hangover), from opencore-amr."""

    name = "amr-vad"
    framewise = True
    gives = ("time",)

    priming: float = setting(
        3.0, "Opening seconds played first, to settle its noise level", minimum=0
    )

    def check(self) -> None:
        _library()

    def extract(self, state: State, recording: Recording) -> State:
        pcm = np.clip(recording.samples(_RATE) * 32768, -32768, 32767).astype(np.int16)
        primer = min(int(self.priming * _RATE), len(pcm)) // _FRAME
        flags = speech_flags(np.r_[pcm[: primer * _FRAME], pcm])[primer:]
        return {"time": kept(np.repeat(flags, 2))}


fusionkit_components = provides(AmrVad)
