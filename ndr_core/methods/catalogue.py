"""The methods by name."""

from dataclasses import replace
from functools import partial

from ndr_core.methods import context_weights, delaunay, filters, hamming_embedding, synonyms, tf_idf, weak_geometry
from ndr_core.methods.global_features import GREY, TEXTURE
from ndr_core.methods.hash_coding import HashCoding
from ndr_core.methods.interface import Method
from ndr_core.methods.local_features import CM, SIFT, Feature
from ndr_core.methods.printed_qoss import PrintedQoss
from ndr_core.methods.retrieval import Retrieval, Scoring
from ndr_core.methods.streaming import Streaming, proposed
from ndr_core.proposals import Channel

_FILTERS: dict[str, filters.Filter] = {
    "g": filters.gaussian,
    "a": filters.anisotropic,
    "m": filters.median,
    "r": filters.repaired,
}
# The control's best for each feature. In 64 dimensions, all near words are nearly as near as the nearest.
_SHARPNESS = {SIFT: 25, CM: 4}
_COMPARISONS: dict[str, Scoring] = {
    "he": hamming_embedding.embedded,
    "wgc": weak_geometry.by_turn_and_scale,
    "ewgc": weak_geometry.by_translation,
    "syn": synonyms.expanded,
    "dt": delaunay.triangulated,
}


def _forms(feature: Feature) -> dict[str, Method]:
    plain = Retrieval(feature, tf_idf.plain)
    return {
        feature.name: plain,
        **{f"{feature.name}-{letter}": replace(plain, filter=each) for letter, each in _FILTERS.items()},
        f"{feature.name}-soft": replace(plain, scoring=partial(tf_idf.with_nearest_words, _SHARPNESS[feature])),
        f"{feature.name}-w": replace(plain, weighing=context_weights.unpredictability),
    }


RETRIEVAL: dict[str, Method] = {
    **_forms(SIFT),
    **_forms(CM),
    **{
        name + suffix: Retrieval(SIFT, scoring, each)
        for name, scoring in _COMPARISONS.items()
        for suffix, each in (("", None), ("-a", filters.anisotropic))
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
