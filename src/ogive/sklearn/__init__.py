"""scikit-learn estimators over `Sketch`, `Bins` and `Booster`."""

from ogive.sklearn._binner import QuantileBinner
from ogive.sklearn._classifier import BoostedClassifier
from ogive.sklearn._regressor import BoostedRegressor
from ogive.sklearn._transformer import QuantileTransformer

__all__ = ["BoostedClassifier", "BoostedRegressor", "QuantileBinner", "QuantileTransformer"]

# A pickle names the module of its class. With the public one, the files here are free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
