"""Forecasts of real series, from arrays and dataframes. Needs the `forecast` extra.

`frames`, `clock` and `rounds` turn rows into rounds. `stream` plays them one step at a time: the
`trends` on their `views`, the `lags`, and their `mixture`. `ahead` forecasts from the stored
`windows`: it weighs the members' `paths` by `horizons`, and `intervals` grows the one-step
`spread`. `loops` runs all of it in batches.
"""

from jaxminimax.forecast.forecaster import Forecaster

__all__ = ["Forecaster"]
