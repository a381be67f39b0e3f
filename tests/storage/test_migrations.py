"""Files that the first release wrote go on as they did there.

Each holds a game after six of twelve rounds, the other six, and what that release made of them.
"""

from pathlib import Path

import equinox as eqx
import numpy as np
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
    saved = jm.load(FOLDER / "forecaster.jmx")
    arrays, report = saved["arrays"], model.report()
    assert report["observations"] == arrays[".states.observations"]
    assert_allclose(
        report["rmse"] ** 2 * (report["observations"] - 1), arrays[".states.scores"][:, 0]
    )
    # Today's members warm up on the stored values, which here are all that there were.
    later = [20.41222005, 22.01293782, 21.06949358, 19.87953536, 20.7662663, 21.43892247]
    fresh = Forecaster(saved["forecaster"]["season_length"]).fit(
        [*arrays[".recent.values"][:, 0], *later]
    )
    assert_allclose(model.update(later).predict(h=3), fresh.predict(h=3), rtol=1e-9)


def test_a_forecaster_whose_stored_rounds_are_gone_keeps_its_clock_and_scores(tmp_path):
    saved = jm.load(FOLDER / "forecaster.jmx")
    arrays = {name: np.array(array) for name, array in saved["arrays"].items()}
    # As after 100 rows with no value, of which the last three were stored.
    arrays[".clock.spacings"][:] = 1
    for name in (".clock.rows", ".clock.last", ".waiting"):
        arrays[name] += 100
    arrays[".recent.values"] = np.full((3, 3), np.nan)
    arrays[".recent.starts"][1] = 3
    jm.save(tmp_path / "model", saved | {"arrays": arrays})
    model = Forecaster.load(tmp_path / "model")
    assert_allclose(model.predict(2), arrays[".states.last"].repeat(2))
    report = model.update(np.full(40, 20.0)).report()
    assert report["observations"] == arrays[".states.observations"] + 40
    assert_allclose(model.predict(2), 20, atol=0.1)


def test_a_heads_weights_need_its_budget():
    saved = jm.load(FOLDER / "head.jmx")
    head = eqx.tree_deserialise_leaves(FOLDER / "head.eqx", nn.RegressionHead(2, budget=1.0))
    assert_allclose(head(saved["x"], saved["y"])[0], saved["predictions"], rtol=1e-10)
    with pytest.raises(RuntimeError, match="no_budget"):
        eqx.tree_deserialise_leaves(FOLDER / "head.eqx", nn.RegressionHead(2))
