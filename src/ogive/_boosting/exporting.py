"""The methods of `Booster` that write a trained model for other systems."""

import os
from abc import abstractmethod
from importlib import import_module
from types import ModuleType
from typing import Any

from ogive._base import threads
from ogive._base.files import StrPath, replacing
from ogive._boosting.model.export import to_xgboost
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings

CLASSES = "classes"  # the key in a model's metadata of what each class number stands for
_WRITERS = {"onnx": "onnx_graph", "treelite": "treelite_trees"}


def writer_for(library: str) -> ModuleType:
    """The module that writes with an optional library, which has an extra of the same name."""
    try:
        with threads.importing:
            return import_module(f"ogive._boosting.model.{_WRITERS[library]}")
    except ModuleNotFoundError as error:
        message = f"this export needs {error.name}: pip install 'ogive[{library}]'"
        raise ModuleNotFoundError(message, name=error.name) from error


class Exporting:
    _settings: Settings
    metadata: dict[str, Any]

    @abstractmethod
    def _trained(self) -> Model: ...

    def export_onnx(self, path: StrPath, *, names: bool = True, missing: str | None = None) -> None:
        """Write a model for ONNX Runtime, with the same predictions. It needs the extra `onnx`.

        Each column is an input of shape (rows,), of float64 or of text. Columns without names and
        without text are one input, `X`, of shape (rows, columns). The outputs are `prediction`
        and `score`, as `predict` gives them without and with `raw`.

        Parameters
        ----------
        path : path
        names : bool
            Whether the inputs have the names of the columns.
        missing : str, optional
            The text that stands for a missing one. By default "<NA>", "nan" and "None" all do,
            unless they are categories of the column.

        Raises
        ------
        ValueError
            If the booster is not trained, ONNX cannot take a name, a category is a whole number
            of 2**53 or more, or `missing` is a category.

        Warns
        -----
        UserWarning
            If a column holds times, or has a category that otherwise stands for missing text.

        Examples
        --------
        >>> ogive.Booster().fit([[1], [2], [3]], [1, 4, 9]).export_onnx("model.onnx")
        """
        if not isinstance(missing, str | None):
            raise TypeError(f"missing must be text, not {type(missing).__name__}")
        parts = self._trained(), self._settings.loss, self.metadata.get(CLASSES)
        _write(path, writer_for("onnx").to_onnx(*parts, with_names=names, missing=missing))

    def export_treelite(self, path: StrPath) -> None:
        """Write a model for Treelite, with the same predictions. It needs the extra `treelite`.

        It reads a matrix of float64. Text goes in as codes: each value's place in the list of its
        column, or any other number for other values. The lists are in `bins.categories`, and in
        the file's attribute "categories".

        Parameters
        ----------
        path : path
            For `treelite.Model.deserialize`.

        Raises
        ------
        ValueError
            If the booster is not trained, Treelite would misread a category or cannot store a
            text, or a split parts a sparse matrix's NaN from 0.

        Warns
        -----
        UserWarning
            If a column holds times.

        Examples
        --------
        >>> ogive.Booster().fit([[1], [2], [3]], [1, 4, 9]).export_treelite("model.treelite")
        """
        parts = self._trained(), self._settings.loss, self.metadata.get(CLASSES)
        _write(path, writer_for("treelite").to_treelite(*parts))

    def export_xgboost(self, path: StrPath, *, names: bool = True) -> None:
        """Write a model that XGBoost loads, in which every row reaches the same leaves.

        Parameters
        ----------
        path : path
            One that ends in .ubj gets XGBoost's binary format, and any other JSON.
        names : bool
            Whether to write the names of the columns.

        Raises
        ------
        ValueError
            If the booster is not trained, XGBoost refuses a name or would misread a category, a
            split parts values that float32 merges or a sparse matrix's NaN from 0, or a leaf is
            beyond float32.

        Warns
        -----
        UserWarning
            If XGBoost needs a column in another form: times, or some categories.

        Examples
        --------
        >>> ogive.Booster().fit([[1], [2], [3]], [1, 4, 9]).export_xgboost("model.json")
        """
        binary = os.fspath(path).lower().endswith(".ubj")
        data = to_xgboost(self._trained(), self._settings.loss, with_names=names, binary=binary)
        _write(path, data)


def _write(path: StrPath, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)
