"""Pictures of results, as matplotlib figures. Needs the `plot` extra."""

from jaxminimax.plot.canvas import panels
from jaxminimax.plot.forecasts import forecast
from jaxminimax.plot.regrets import regret
from jaxminimax.plot.series import tracking

__all__ = ["forecast", "panels", "regret", "tracking"]
