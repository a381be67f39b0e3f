"""Forecasts of real series, from arrays and dataframes. Needs the `forecast` extra.

`frames` and `clock` turn rows into rounds. `mixture` plays one series: the `bank` of models on
each of its `seasons` profiles. `batches` runs many series, and `intervals` calibrates.
"""

from jaxminimax.forecast.forecaster import Forecaster

__all__ = ["Forecaster"]
