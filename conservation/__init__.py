"""1D scalar conservation laws: WENO, in-context operator networks and flux identification."""

from conservation.cautions import ForecastWarning
from conservation.forecasting import Forecast, forecast
from conservation.identification import Law, identify
from conservation.prediction import predict, recursive
from conservation.prompts import examples
from conservation.records import Record
from conservation.sampling import cell_averages
from conservation.solver import solve

__all__ = [
    "Forecast",
    "ForecastWarning",
    "Law",
    "Record",
    "cell_averages",
    "examples",
    "forecast",
    "identify",
    "predict",
    "recursive",
    "solve",
]
