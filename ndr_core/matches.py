"""A match, and the plain words for how the copy was changed."""

from collections.abc import Iterable
from dataclasses import dataclass

from ndr_core.alignment import Alignment
from ndr_core.geometry import mapped
from ndr_core.pictures import Picture
from ndr_core.verification import Verdict

# Smaller changes than these are within the error of the alignment.
WHOLE, LEAST_DEGREES, LEAST_STRETCH, LEAST_TILT = 0.93, 2, 1.08, 0.08


@dataclass(frozen=True, kw_only=True)
class Match:
    work: int
    score: float  # The confidence, from 0 to 1, that the image holds a copy of the work.
    channels: tuple[str, ...]  # Those that proposed the work: "global", "local" or both.
    outline: tuple[tuple[float, float], ...]  # The work's corners, clockwise from its top left, in the image's pixels.
    work_share: float  # Of the work's area, the share that lies within the image.
    image_share: float  # Of the image's area, the share that the work covers.
    mirrored: bool
    changes: tuple[str, ...]  # In plain words, such as "cropped to 40%".
    frame: int = 0  # Of an animated image, counted from 0.


def match_from(work: int, verdict: Verdict, channels: Iterable[str], image: Picture) -> Match:
    alignment = verdict.alignment
    corners = mapped(alignment.matrix, alignment.work.box.corners())
    corners *= (image.width / alignment.image.box.width, image.height / alignment.image.box.height)
    mirrored, degrees = alignment.bearing()
    return Match(
        work=work,
        score=round(verdict.confidence, 4),
        channels=tuple(sorted(map(str, channels))),
        outline=tuple((round(x, 1), round(y, 1)) for x, y in corners.tolist()),
        work_share=round(min(1.0, alignment.work_share), 3),
        image_share=round(min(1.0, alignment.image_share), 3),
        mirrored=mirrored,
        changes=_changes(alignment, mirrored, round(degrees), image.frame),
        frame=image.frame,
    )


def _changes(alignment: Alignment, mirrored: bool, degrees: int, frame: int) -> tuple[str, ...]:
    way = "" if abs(degrees) == 180 else " clockwise" if degrees > 0 else " anticlockwise"
    tilted = alignment.tilt > LEAST_TILT
    findings = {
        f"cropped to {alignment.work_share:.0%}": alignment.work_share < WHOLE,
        "mirrored": mirrored,
        f"turned {abs(degrees)} degrees{way}": abs(degrees) >= LEAST_DEGREES,
        f"stretched by {alignment.stretch - 1:.0%}": alignment.stretch > LEAST_STRETCH and not tilted,
        "seen at an angle": tilted,
        "made a negative": alignment.negative,
        f"fills {max(0.01, alignment.image_share):.0%} of the image": alignment.image_share < WHOLE,
        f"in frame {frame + 1} of the animation": frame > 0,
    }
    return tuple(words for words, found in findings.items() if found)
