"""Draws a work and an image side by side, with the outline and the regions that were compared."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ndr_core.arrays import Matrix
from ndr_core.explanation import Explanation
from ndr_core.pictures import preview

SIDE, GAP, HEADING, FOOTING = 640, 24, 56, 44
# Blue and orange stay apart for colour-blind eyes.
AGREEING, DIFFERING, OUTLINE = (0, 130, 255), (255, 120, 0), (255, 0, 170)


def draw_explanation(work: bytes, image: bytes, explanation: Explanation) -> Image.Image:
    frame = explanation.closest.frame if explanation.closest else 0
    (left, _), (right, size) = preview(work, SIDE), preview(image, SIDE, frame)
    _shade(left, ((region.in_work, region.agrees) for region in explanation.regions))
    _shade(right, ((region.in_image, region.agrees) for region in explanation.regions))
    if explanation.closest:
        outline = np.array(explanation.closest.outline) / size * right.size
        ImageDraw.Draw(right).line(np.vstack([outline, outline[:2]]).ravel().tolist(), OUTLINE, 3, "curve")

    height = min(SIDE, max(left.height, right.height))
    sheet = Image.new("RGB", (2 * SIDE + 3 * GAP, HEADING + height + FOOTING), "#f4f4f5")
    draw, large, small = ImageDraw.Draw(sheet), ImageFont.load_default(22), ImageFont.load_default(15)
    verdict = "Image: a copy" if explanation.is_copy else "Image: not a copy"
    for x, picture, title in ((GAP, left, "Work"), (SIDE + 2 * GAP, right, verdict)):
        at = x + max(0, SIDE - picture.width) // 2
        sheet.paste(picture.crop((0, 0, min(SIDE, picture.width), min(SIDE, picture.height))), (at, HEADING))
        draw.text((x + SIDE / 2, HEADING / 2), title, "#18181b", large, "mm")
    legend = ((AGREEING, "agrees"), (DIFFERING, "differs"), (OUTLINE, "outline of the work"))
    for i, (colour, meaning) in enumerate(legend if explanation.closest else ()):
        x, y = GAP + 110 * i, sheet.height - FOOTING // 2
        draw.rectangle((x, y - 7, x + 14, y + 7), colour)
        draw.text((x + 22, y), meaning, "#3f3f46", small, "lm")
    return sheet


def _shade(picture: Image.Image, regions: Iterable[tuple[Matrix, bool]]) -> None:
    draw = ImageDraw.Draw(picture, "RGBA")
    for corners, agrees in regions:
        colour = AGREEING if agrees else DIFFERING
        draw.polygon((corners * picture.size).ravel().tolist(), (*colour, 45), (*colour, 130))
