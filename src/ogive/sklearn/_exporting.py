"""The boosted estimators' exports, which are their booster's with the names of the classes."""

import copy
from typing import Any

from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from ogive import Booster
from ogive._base.files import StrPath
from ogive._boosting.exporting import CLASSES


class ExportMixin:
    booster_: Booster

    def export_onnx(self, path: StrPath, *, names: bool = True, missing: str | None = None) -> None:
        """Write a model for ONNX Runtime. A classifier's gives probabilities, and lists `classes_`.

        Parameters
        ----------
        path, names, missing
            As in `ogive.Booster.export_onnx`.

        Raises
        ------
        NotFittedError
            Before any fit.
        ValueError
            If ONNX cannot express the model.

        Examples
        --------
        >>> from ogive.sklearn import BoostedRegressor
        >>> BoostedRegressor().fit([[1], [2], [3]], [1, 4, 9]).export_onnx("model.onnx")
        """
        self._labelled_booster().export_onnx(path, names=names, missing=missing)

    def export_treelite(self, path: StrPath) -> None:
        """Write a model for Treelite. A classifier's gives probabilities, and lists `classes_`.

        Parameters
        ----------
        path
            As in `ogive.Booster.export_treelite`.

        Raises
        ------
        NotFittedError
            Before any fit.
        ValueError
            If Treelite cannot express the model.

        Examples
        --------
        >>> from ogive.sklearn import BoostedRegressor
        >>> BoostedRegressor().fit([[1], [2], [3]], [1, 4, 9]).export_treelite("model.treelite")
        """
        self._labelled_booster().export_treelite(path)

    def _labelled_booster(self) -> Booster:
        check_is_fitted(self)
        booster = copy.copy(self.booster_)
        if (classes := getattr(self, "classes_", None)) is not None:
            booster.metadata = {CLASSES: as_metadata(classes)}
        return booster


def as_metadata(classes: NDArray[Any]) -> list[Any]:
    """Classes that JSON cannot hold become text."""
    is_plain = all(type(each) in (bool, int, float, str) for each in classes.tolist())
    return list((classes if is_plain else classes.astype(str)).tolist())
