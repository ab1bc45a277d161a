"""What every estimator shares: reading its input, and passing on `n_threads`."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import (
    BaseEstimator,
)
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from ogive import Bins
from ogive._binning.bins import schema_of
from ogive._input import Kind, is_frame
from ogive._input.arguments import unwrap
from ogive._input.cells import kind_of_cell
from ogive._input.conforming import Chosen, check_categorical, find_chosen
from ogive._input.tensors import from_tensor


def _has_numpy_times(X: Any) -> bool:
    """Whether it is an array of objects, some of which are `datetime64` or `timedelta64`."""
    with suppress(ValueError):  # a ragged list is for scikit-learn to refuse
        if isinstance(X, list | tuple | np.ndarray) and (cells := np.asarray(X)).dtype == object:
            return not {np.datetime64, np.timedelta64}.isdisjoint(map(type, cells.flat))
    return False


class Estimator(BaseEstimator):
    """Takes what ogive takes: missing and infinite values, sparse matrices, frames uncopied."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "n_threads":  # the one parameter that needs no new fit
            for part in self._threaded_parts():
                part.n_threads = value
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for part in self._threaded_parts():  # in a pickle of version 1.0, they have no n_threads
            part.n_threads = part.n_threads or self.n_threads

    def _threaded_parts(self) -> list[Any]:
        return [vars(self)[name] for name in ("sketch_", "booster_") if name in vars(self)]

    def _as_table(self, X: Any, *, has_text: bool = False) -> Any:
        # check_array would copy a frame, rounding its large integers silently, and drop a mask.
        if is_frame(X):
            if 0 in X.shape:
                raise ValueError(f"X needs a row and a column, but has shape {X.shape}")
            return X
        X = from_tensor(X)
        check = partial(
            check_array, accept_sparse=True, ensure_all_finite=False, estimator=self, input_name="X"
        )
        if has_text or _has_numpy_times(X):  # either may pass for numbers
            return check(X if hasattr(X, "dtype") else np.asarray(X, object), dtype=None)
        try:
            array = check(X)
        except (TypeError, ValueError):
            cells = np.asarray(X, object).flat
            if not any(kind_of_cell(cell) not in (None, Kind.NUMBER) for cell in cells):
                raise
            return self._as_table(X, has_text=True)
        return np.ma.array(array, mask=X.mask) if np.ma.isMaskedArray(X) else array

    def _as_fitted_table(self, X: Any) -> Any:
        check_is_fitted(self)
        bins = self.bins_ if hasattr(self, "bins_") else self.booster_.bins
        has_text = bins is not None and Kind.TEXT in (schema_of(bins).kinds or ())
        X = self._as_table(X, has_text=has_text)
        return validate_data(self, X, reset=False, skip_check_array=True)

    def _record_features(self, X: Any) -> None:
        """Call once nothing else can refuse the fit, so that a refused one changes nothing."""
        validate_data(self, X, skip_check_array=True)

    def _check_categorical(self, before: Chosen | None, bins: Bins | None) -> None:
        """Refuse a change of the categorical columns. Names may replace their positions."""
        now, before = check_categorical("categorical", self.categorical), before or ()
        if now != before and (
            bins is None
            or find_chosen(now, schema := schema_of(bins)) != find_chosen(before, schema)
        ):
            raise unchangeable("categorical")


def unchangeable(name: str) -> ValueError:
    return ValueError(f"partial_fit cannot change {name}: call fit to begin afresh")


def check_vector(values: Any, name: str, dtype: str | None) -> Any:
    values = unwrap(values) if dtype else from_tensor(values)  # check_array would round decimals
    if np.ma.isMaskedArray(values) and values.mask.any():
        raise ValueError(f"{name} has masked entries")
    return check_array(values, ensure_2d=False, dtype=dtype, input_name=name)


def check_weights(sample_weight: Any, X: Any, *, allow_all_zero: bool = False) -> Any:
    if sample_weight is None:
        return None
    weights = check_vector(sample_weight, "sample_weight", "numeric")
    if weights.shape != X.shape[:1]:
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {X.shape[0]} rows")
    if not (allow_all_zero or weights.any()):
        raise ValueError("every sample_weight is zero")
    return weights
