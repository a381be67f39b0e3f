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
