"""Pictures of results, as matplotlib figures. Needs the `plot` extra."""

from jaxminimax.plot.canvas import panels
from jaxminimax.plot.series import tracking

__all__ = ["panels", "tracking"]
