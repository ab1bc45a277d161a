"""The methods of `Booster` that explain a trained model."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base import threads
from ogive._base.limits import check_integer
from ogive._boosting.model.node_table import node_table
from ogive._boosting.model.state import Model
from ogive._boosting.settings import Settings
from ogive._input import Table

_MOST_BARS = 200


class Explaining(threads.Threaded):
    _settings: Settings

    @abstractmethod
    def _trained(self) -> Model: ...

    @abstractmethod
    def _model_and_table(
        self, X: Any, n_rounds: int | None, allow_absent: bool
    ) -> tuple[Model, Table]: ...

    @property
    @abstractmethod
    def history(self) -> dict[str, NDArray[Any]]: ...

    @property
    @abstractmethod
    def importances(self) -> dict[str | int, float]: ...

    def contributions(
        self, X: Any, *, n_rounds: int | None = None, allow_absent: bool = False
    ) -> NDArray[np.float64]:
        """Split each row's raw score among the columns, as exact SHAP values.

        They are path-dependent: a column that is left out goes both ways at its splits, in
        proportion to the children's sums of hessians.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, columns)
            A frame's columns are matched by name, and its others ignored.
        n_rounds : int, optional
            Use only the first so many rounds.
        allow_absent : bool
            Count a column that a frame lacks as missing.

        Returns
        -------
        float64 array of shape (rows, columns + 1), or for softmax (rows, classes, columns + 1)
            The model's columns in its own order, and then the baseline, which is the same for all
            rows. They sum to `predict(X, raw=True)`.

        Raises
        ------
        ValueError
            If the booster is not trained or has fewer rounds, or a column is absent.

        Examples
        --------
        >>> X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 25)
        >>> model = ogive.Booster().fit(X, 10 + 4 * X[:, 0] - 2 * X[:, 1])
        >>> model.contributions([[1, 1]]).round(2).tolist()
        [[2.0, -1.0, 11.0]]
        """
        model, table = self._model_and_table(X, n_rounds, allow_absent)
        found = model.contributions(table, self._n_threads)
        return found if self._settings.loss.output_per_class else found[:, 0]

    def leaves(
        self, X: Any, *, n_rounds: int | None = None, allow_absent: bool = False
    ) -> NDArray[np.int32]:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (rows, columns)
            A frame's columns are matched by name, and its others ignored.
        n_rounds : int, optional
            Use only the first so many rounds.
        allow_absent : bool
            Count a column that a frame lacks as missing.

        Returns
        -------
        int32 array of shape (rows, trees)
            Each leaf's "node" in `to_table`. For softmax, a round has a tree for each class.

        Raises
        ------
        ValueError
            If the booster is not trained or has fewer rounds, or a column is absent.

        Examples
        --------
        >>> X = np.arange(100.0).reshape(-1, 1)
        >>> ogive.Booster(n_trees=3).fit(X, X[:, 0] // 50).leaves([[10], [90]]).tolist()
        [[1, 1, 1], [2, 2, 2]]
        """
        model, table = self._model_and_table(X, n_rounds, allow_absent)
        table = model.read(table)
        if not model.trees:
            return np.empty((table.n_rows, 0), np.int32)
        return model.forest.find_leaves(table, self._n_threads).T.astype(np.int32, order="C")

    def to_table(self) -> dict[str, Any]:
        """List the nodes of all trees, for `pandas.DataFrame`, `polars.DataFrame` or Arrow.

        Returns
        -------
        dict of arrays and lists, with an entry for each node
            "tree", its "round" and its "output", which for softmax is the class. "node", "depth",
            and the children "left" and "right", which are -1 in a leaf. A split's "column" and
            "gain"; the "threshold" at or below which a value goes left, or else the "categories"
            that go right, as text; and "missing_left". "cover" is the sum of hessians. "value" is
            what a leaf adds to the score, in the first round with the intercept.

        Raises
        ------
        ValueError
            If the booster is not trained.

        Examples
        --------
        >>> model = ogive.Booster(n_trees=1).fit([[1], [2], [3], [4]], [0, 0, 6, 6])
        >>> nodes = model.to_table()
        >>> nodes["column"], nodes["threshold"].tolist(), nodes["value"].round(2).tolist()
        ([0, None, None], [2.5, nan, nan], [nan, 2.8, 3.2])
        """
        return node_table(self._trained())

    def plot_history(self) -> Any:
        """Draw the loss and each metric, by round and by update, and mark refused updates.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it, and `savefig` writes it.

        Raises
        ------
        ValueError
            If the booster is not trained.
        ModuleNotFoundError
            Without Matplotlib.

        Examples
        --------
        >>> ogive.Booster().fit([[1], [2], [3]], [1, 4, 9]).plot_history().savefig("history.png")
        """
        self._trained()
        with threads.importing:  # Matplotlib is optional, and slow
            from ogive._boosting.plots import draw_history

        return draw_history(self.history)

    def plot_importances(self, *, max_columns: int = 20) -> Any:
        """Draw the largest of `importances`.

        Parameters
        ----------
        max_columns : int
            The most bars, up to 200.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it, and `savefig` writes it.

        Raises
        ------
        ValueError
            If the booster is not trained.
        ModuleNotFoundError
            Without Matplotlib.

        Examples
        --------
        >>> ogive.Booster().fit([[1], [2], [3]], [1, 4, 9]).plot_importances().savefig("gain.png")
        """
        most = check_integer("max_columns", max_columns, 1, _MOST_BARS)
        with threads.importing:  # Matplotlib is optional, and slow
            from ogive._boosting.plots import draw_importances

        return draw_importances(self.importances, most)
