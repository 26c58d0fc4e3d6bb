"""Which text a model can read, judged by its tokenizer.

A model knows the scripts that its vocabulary holds many tokens of. Among the languages that share
the Latin script, it knows those whose words the tokenizer does not have to break into fragments.
"""

import re
import unicodedata
from collections import Counter
from functools import cached_property, lru_cache

from providers.local.tokenizer import Tokenizer
from providers.text.language import TextSample

MIN_TOKENS_OF_A_SCRIPT = 800
"""A script is known from this many. English BERT has up to 700, XLM-RoBERTa thousands."""
MIN_SCRIPTS_OF_MULTILINGUAL = 3
"""With this many scripts besides Latin, a model is taken to read all of their languages."""
MIN_LETTERS_PER_TOKEN = 3.4
"""Under English BERT, English has about 4, and German, Spanish or Turkish 2 to 3."""
MAX_UNKNOWN_IN_QUERY = 0.2
MAX_UNKNOWN_IN_DOCUMENTS = 0.4
"""The shares of letters that may be in unknown scripts, as in a name, unit or stray product."""
LETTERS_PER_IDEOGRAPH = 3
SAMPLED_TOKENS = 4000

_WORD = re.compile(r"[^\W\d_]+")
# A part number or a measure, as "qn65q80c" or "10kω". It is in no language, and always fragments.
_CODE = re.compile(r"(?<![a-z0-9µμω-])[a-zµμω-]*[0-9][a-z0-9µμω-]*")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_LATIN, _CJK = "LATIN", "CJK"
_WITH_CJK = ("HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "IDEOGRAPHIC")


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        # A request asks several times: for the deadline's division, the cache key and the scoring.
        self.reads = lru_cache(64)(self._reads)

    def _reads(self, sample: TextSample) -> bool:
        if (
            self._unknown_share(sample.query) > MAX_UNKNOWN_IN_QUERY
            or self._unknown_share(sample.documents) > MAX_UNKNOWN_IN_DOCUMENTS
        ):
            return False
        if not sample.foreign or len(self._scripts) > MIN_SCRIPTS_OF_MULTILINGUAL:
            return True
        return self.knows_words(sample.foreign)

    def knows_words(self, text: str) -> bool:
        """Whether the words in the Latin script stay mostly whole."""
        words = [word for word in _words(text) if _script(word[0]) == _LATIN]
        [tokens] = self._tokenizer.encode([" ".join(words)])
        # Short words, as in "red cap", are known though they have few letters.
        enough = max(sum(map(len, words)) / MIN_LETTERS_PER_TOKEN, len(words))
        return len(tokens) <= enough

    def spells(self, query: str) -> bool:
        """False for a query of nothing but symbols that it has no tokens for, such as emoji."""
        if not query or any(map(str.isalnum, query)):
            return True
        [tokens] = self._tokenizer.encode([query])
        return any(self._tokenizer.spell(tokens))

    def _unknown_share(self, text: str) -> float:
        """The share of the text's letters that are in scripts it does not know."""
        if text.isascii():
            return 0.0
        others = unicodedata.normalize("NFKC", "".join(_NOT_ASCII.findall(text)))
        if all(_script(letter) == _LATIN for letter in "".join(_WORD.findall(others))):
            return 0.0  # Only accents and punctuation, as in most titles. Counting is far slower.
        letters = Counter(map(_script, "".join(_words(text))))
        letters[_CJK] *= LETTERS_PER_IDEOGRAPH
        total = letters.total()
        if total - letters[_LATIN] < 2:  # As the Greek letter of "5 µF".
            return 0.0
        return sum(n for script, n in letters.items() if script not in self._scripts) / total

    @cached_property
    def _scripts(self) -> set[str]:
        """The scripts that the model knows. Computed lazily: English text never needs it."""
        size = self._tokenizer.size
        stride = size // SAMPLED_TOKENS + 1
        tokens = self._tokenizer.spell(range(0, size, stride))
        counts = Counter(_script(word[0][-1]) for word in map(_WORD.search, tokens) if word)
        needed = min(MIN_TOKENS_OF_A_SCRIPT, size / 10)
        return {_LATIN} | {script for script, count in counts.items() if count * stride >= needed}


def _words(text: str) -> list[str]:
    return _WORD.findall(_CODE.sub(" ", unicodedata.normalize("NFKC", text)))


@lru_cache(20_000)
def _script(letter: str) -> str:
    """The first word of a letter's name in Unicode, as in CYRILLIC SMALL LETTER A."""
    script = unicodedata.name(letter, "").partition(" ")[0]
    return _CJK if script in _WITH_CJK else script
