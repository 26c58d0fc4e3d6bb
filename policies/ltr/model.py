"""The model file: JSON that holds a format version, the features, and a ranker over them."""

import hashlib
from typing import Any

import msgspec

from policies.config.model_files import FormatHeader, read_model, retrain_advice
from policies.ltr.features import ANY_TEXT, ITEM, Feature, FeatureExtractor, feature_aspects
from policies.ltr.rankers import Network, Trees

FORMAT = 1
RETRAIN = retrain_advice("ltr")


class ModelFile(FormatHeader):
    about: dict[str, Any]
    """How it was trained, for people."""
    features: list[Feature]
    ranker: Trees | Network
    scorers: dict[str, str] = msgspec.field(default_factory=dict)
    """By `score` stage, the model whose scores it was trained on. Empty in files of 0.1.0."""


class LtrModel:
    """A model file, checked and ready to score. Raises `ValueError`."""

    def __init__(self, saved: bytes) -> None:
        self.digest = hashlib.sha256(saved).hexdigest()
        stored = read_model(saved, "ltr", FORMAT, msgspec.json.decode, _decode)
        self.features, self.ranker = stored.features, stored.ranker
        self.extractor = FeatureExtractor(self.features)
        self.stages = sorted({one.source for one in self.features if one.kind == "stage"})
        """The earlier stages whose scores it reads."""
        self.scorers = stored.scorers if self.stages else {}
        self.fields = sorted(
            {
                one.source.removeprefix(ITEM)
                for one in self.features
                if one.source.startswith(ITEM) and one.source != ANY_TEXT
            }
        )


def _decode(saved: bytes) -> ModelFile:
    stored = msgspec.json.decode(saved, type=ModelFile)
    for feature in stored.features:
        if feature.kind != "label" and feature.aspect not in feature_aspects(*feature[:2]):
            raise ValueError(f"no feature is known as {feature}")
    stored.ranker.check(len(stored.features))
    return stored
