"""The context table turned the other way: a word that its neighbours predict tells little, so it counts less.

Such words are mostly text, long edges and repeating texture, which unrelated pictures share.
"""

import numpy as np

from ndr_core.arrays import Array
from ndr_core.methods.relations import Relations, closeness_of
from ndr_core.methods.vocabulary import Bag

# A word in full harmony with its neighbours counts e ** -DISCOUNT.
DISCOUNT = 2.0


def unpredictability(bag: Bag, relations: Relations) -> Array:
    """Each feature's weight, from Eq. 3 with the neighbours weighed by nearness alone."""
    words, (neighbours, closeness) = bag.words[:, 0], closeness_of(bag.points)
    own, slots = np.nonzero(neighbours >= 0)
    related = relations.scale[relations.table[words[own], words[neighbours[own, slots]]]]
    harmony = np.bincount(own, closeness[own, slots] * related, len(words))
    return np.asarray(np.exp(-DISCOUNT * harmony), np.float32)
