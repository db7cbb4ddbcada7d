"""The smallest real models, for the tests that need the extra "pretrained". They are downloaded on first use."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

needs_the_extra = pytest.mark.skipif(not find_spec("transformers"), reason='the extra "pretrained" is not installed')

_ANIMALS = """
cat dog horse cow sheep goat pig rabbit mouse rat lion tiger bear wolf fox deer monkey zebra camel donkey eagle owl
duck goose chicken frog snake lizard whale dolphin shark salmon otter badger squirrel elephant
"""
_THINGS = """
hammer chair table spoon knife bottle pencil ladder bucket lamp pillow carpet mirror wrench kettle basket drill shovel
brick wheel engine sofa cupboard curtain blanket wallet umbrella stapler teapot doorknob fork screwdriver helmet
candle suitcase bench
"""
ANIMALS, THINGS = _ANIMALS.split(), _THINGS.split()


def word_ratings():
    """Simulated ratings of 72 words, in random order. Only the word itself says how ``alive`` it is."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(72, 3)), pd.Index(ANIMALS + THINGS, name="word"), ["alive", "liked", "odd"])
    table["alive"] = 0.3 * table["alive"] + np.repeat([6, 2], 36)
    return table.iloc[rng.permutation(72)].round(3)
