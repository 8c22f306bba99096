"""The methods by name."""

from ndr_core.methods import delaunay, filters, hamming_embedding, synonyms, tf_idf, weak_geometry
from ndr_core.methods.global_features import GREY, TEXTURE
from ndr_core.methods.hash_coding import HashCoding
from ndr_core.methods.interface import Method
from ndr_core.methods.local_features import CM, SIFT
from ndr_core.methods.printed_qoss import PrintedQoss
from ndr_core.methods.retrieval import Retrieval, Scoring
from ndr_core.methods.streaming import Streaming, proposed
from ndr_core.proposals import Channel

_FORMS: dict[str, tuple[Scoring, filters.Filter | None]] = {
    "": (tf_idf.plain, None),
    "-g": (tf_idf.plain, filters.gaussian),
    "-a": (tf_idf.plain, filters.anisotropic),
    "-m": (tf_idf.plain, filters.median),
    "-r": (tf_idf.plain, filters.repaired),
    "-soft": (tf_idf.with_nearest_words, None),
}
_COMPARISONS: dict[str, Scoring] = {
    "he": hamming_embedding.embedded,
    "wgc": weak_geometry.by_turn_and_scale,
    "ewgc": weak_geometry.by_translation,
    "syn": synonyms.expanded,
    "dt": delaunay.triangulated,
}

RETRIEVAL: dict[str, Method] = {
    **{feature.name + suffix: Retrieval(feature, *form) for feature in (SIFT, CM) for suffix, form in _FORMS.items()},
    **{
        name + suffix: Retrieval(SIFT, scoring, _FORMS[suffix][1])
        for name, scoring in _COMPARISONS.items()
        for suffix in ("", "-a")
    },
}
DETECTION: dict[str, Method] = {
    "g-hc": HashCoding(GREY),
    "t-hc": HashCoding(TEXTURE),
    "qoss": PrintedQoss(),
    "qoss-r": Streaming(proposed),
    "default": Streaming(),
}
# What each part of the matcher gives.
PARTS: dict[str, Method] = {
    **{f"default-{channel}": Streaming(channels=(channel,)) for channel in Channel},
    "default-undenoised": Streaming(denoised=False),
}
METHODS = RETRIEVAL | DETECTION | PARTS
