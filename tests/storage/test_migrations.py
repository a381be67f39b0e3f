"""Files that the first release wrote go on as they did there.

Each holds a game after six of twelve rounds, the other six, and what that release made of them.
"""

from pathlib import Path

import equinox as eqx
import pytest
from numpy.testing import assert_allclose

import jaxminimax as jm
from jaxminimax import nn
from jaxminimax.forecast import Forecaster

FOLDER = Path(__file__).with_name("format-1")


@pytest.mark.parametrize(
    "name", ["state-space-stream", "banded", "regression-stream", "warm-up", "fleet"]
)
def test_a_game_goes_on(name):
    saved = jm.load(FOLDER / f"{name}.jmx")
    if "streams" in saved:
        predictions, streams = saved["streams"].play(saved["y"], saved["x"])
        result = streams.result()
    else:
        result = jm.play(saved["strategy"], saved["y"], saved["x"], state=saved["state"])
        predictions = result.predictions
    assert_allclose(predictions, saved["predictions"], rtol=1e-10)
    scores = result.loss, result.regret, result.certificate.guarantee
    assert_allclose(scores, saved["scores"], rtol=1e-10)


def test_a_forecaster_goes_on():
    model = Forecaster.load(FOLDER / "forecaster.jmx")
    model.update([20.41222005, 22.01293782, 21.06949358, 19.87953536, 20.7662663, 21.43892247])
    assert_allclose(model.predict(h=3), [20.64487841, 19.56384681, 20.59947666], atol=1e-7)


def test_a_heads_weights_need_its_budget():
    saved = jm.load(FOLDER / "head.jmx")
    head = eqx.tree_deserialise_leaves(FOLDER / "head.eqx", nn.RegressionHead(2, budget=1.0))
    assert_allclose(head(saved["x"], saved["y"])[0], saved["predictions"], rtol=1e-10)
    with pytest.raises(RuntimeError, match="no_budget"):
        eqx.tree_deserialise_leaves(FOLDER / "head.eqx", nn.RegressionHead(2))
