"""Simulated shoppers, whose clicks follow the labels and fall off with position.

shoppers = Shoppers("cascade", seed=1)
shoppers.clicks([3, 0, 2, 3])  # The labels of a page, from the top. Gives places, such as [0].
"""

import random

MODELS = ("position", "cascade")
CLICK_CHANCES = (0.02, 0.05, 0.1, 0.2)
"""By label, for an item that is looked at."""


def chances_for(top_label, scale=1.0):
    """`CLICK_CHANCES` spread over the labels from 0 to `top_label`, times `scale`."""
    last = len(CLICK_CHANCES) - 1
    return [
        scale * CLICK_CHANCES[round(label * last / top_label)] for label in range(top_label + 1)
    ]


class Shoppers:
    """`position` shoppers look at rank r with chance 1/r, whatever else they do.
    `cascade` shoppers read from the top, and leave at their first click."""

    def __init__(self, model="position", chances=CLICK_CHANCES, seed=0):
        if model not in MODELS:
            raise ValueError(f"model: choose {' or '.join(MODELS)}")
        self.model = model
        self.chances = chances
        self._random = random.Random(seed).random

    def clicks(self, labels, offset=0, keenness=1.0):
        """The places, from 0, that one shopper clicks. `keenness` scales every chance."""
        clicked = []
        for place, label in enumerate(labels):
            looks = 1 / (offset + place + 1) if self.model == "position" else 1
            if self._random() < looks * keenness * self.chances[label]:
                clicked.append(place)
                if self.model == "cascade":
                    break
        return clicked
