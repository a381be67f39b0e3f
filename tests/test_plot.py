import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxminimax import plot


def lines(figure):
    return {line.get_label(): line.get_ydata() for line in figure.axes[0].lines}


def test_the_warm_up_does_not_stretch_the_axis():
    y = 1e9 + np.array([np.nan, 1, 2, np.nan, 3])
    figure = plot.tracking(y, [0, 0, 1e9 + 1, 1e9 + 2, 1e9 + 2], np.full(5, 1e9 + 2))
    assert_array_equal(lines(figure)["prediction"] - 1e9, [np.nan, np.nan, 1, 2, 2])
    assert figure.axes[0].get_ylim()[0] > 1e9


def test_a_long_series_is_thinned_but_keeps_its_spikes():
    y = np.zeros(100_001)
    y[[777, 100_000]], y[5_000:9_000] = (9, -4), np.nan
    drawn = lines(plot.tracking(y, y))["data"]
    assert len(drawn) <= 4_000
    assert (np.nanmax(drawn), np.nanmin(drawn)) == (9, -4)


def test_labels_are_never_mathematics():
    text = r"$\nonsense{$ in US$ and C$"
    days = np.array(["2024-01-01", "2024-01-02"], "datetime64[us]")
    figure = plot.tracking([1, 2], [0, 1], times=days, title=text, xlabel=text, ylabel=text)
    figure.savefig(picture := io.StringIO(), format="svg")
    assert picture.getvalue().count(text) == 3


def test_shapes_are_checked():
    with pytest.raises(ValueError, match=r"hindsight must have y's shape \(2,\), got \(3,\)"):
        plot.tracking([1, 2], [0, 1], [1, 2, 3])


def test_a_notebook_gets_a_picture():
    assert plot.tracking([1, 2], [0, 1])._repr_png_().startswith(b"\x89PNG")


def band_edges(figure, at):
    [band] = figure.axes[0].collections
    corners = band.get_paths()[0].vertices
    return np.unique(corners[corners[:, 0] == at, 1]).tolist()


def test_a_batch_of_games_is_a_mean_in_a_band():
    games = np.c_[[0, 0, 0, 0, 0], [1, 2, 3, 4, 10]]
    figure = plot.regret({"batch": games, "one": [0, 1]}, [5, 10])
    assert_array_equal(lines(figure)["batch"], [0, 4])
    assert band_edges(figure, 10) == pytest.approx([4 - 2 * 2.5**0.5, 4 + 2 * 2.5**0.5])
    assert band_edges(plot.regret({"batch": games}, coverage=0.5), 2) == [2, 4]
    given = plot.regret({"mean": [0, 4]}, errors={"mean": [0, 1]}, value=[1, 3])
    assert band_edges(given, 2) == [2, 6]
    assert_array_equal(lines(given)["guarantee"], [1, 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coverage": 95}, "coverage must be above 0 and at most 1"),
        ({"errors": {"other": [1, 1]}}, "needs a single curve of the same name"),
        ({"value": [1, 2, 3]}, "value must be one number or 2"),
        ({"rounds": [1, 2, 3]}, "a row of them for each game"),
    ],
)
def test_bad_bands_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        plot.regret({"batch": np.ones((3, 2))}, **options)
