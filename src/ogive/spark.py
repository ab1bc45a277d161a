"""Sketches, codes and predictions of Spark frames, in a classic session or through Spark Connect.

The executors need ogive installed. In the examples, `spark` is a `SparkSession`.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from ogive import Bins, Booster, GroupedSketch, Sketch
from ogive._base.threads import importing
from ogive._input.choice import Choice, as_keys
from ogive._sketch.streaming import check_by

__all__ = ["predict", "sketch", "transform"]


def sketch(
    frame: Any,
    *,
    columns: Iterable[str | int] | None = None,
    weights: str | int | None = None,
    by: str | int | Sequence[str | int] | None = None,
    **settings: Any,
) -> Any:
    """Compute the `Sketch` of a frame in one pass. The driver gets only the finished sketch.

    Parameters
    ----------
    frame : pyspark.sql.DataFrame
        A struct's fields are columns, such as "size.low", and its name takes them all.
    columns : list of str or int, optional
        By default all, but for `weights` and `by`. Names are matched exactly, without backticks.
    weights : str or int, optional
        The column of the rows' weights.
    by : str or int, or a list of them, optional
        The columns of the rows' keys, for a sketch of each key.
    **settings
        Those of `Sketch`.

    Returns
    -------
    Sketch, or with `by` a GroupedSketch
        The same bytes for the same partitions, on any cluster.

    Raises
    ------
    TypeError
        If a column holds something else than numbers, text or times. No job has then started.
    ValueError
        If a column is absent, a weight is invalid, or the frame is a stream.

    Examples
    --------
    >>> import ogive.spark
    >>> frame = spark.createDataFrame([(1, 1), (2, 1), (9, 5)], "price int, volume int")
    >>> ogive.spark.sketch(frame, weights="volume").quantile(0.5).tolist()
    [9.0]
    """
    with importing:
        from ogive._spark.sketching import sketch_frame

    for option, given in {
        "weights": [weights],
        "by": by if isinstance(by, list | tuple) else [by],
    }.items():
        if not all(isinstance(name, str | int | None) for name in given):
            raise TypeError(f"{option} names a column, as text: add an expression with withColumn")
    keys = check_by(by)
    choice = Choice(None if columns is None else as_keys(columns), weights=weights, by=keys)
    return sketch_frame(frame, choice, (GroupedSketch if keys else Sketch)(**settings))


def transform(bins: Bins, frame: Any, *, missing: Literal["code", "nan"] = "code") -> Any:
    """Replace the bins' columns by the codes of `Bins.transform`, lazily.

    Parameters
    ----------
    bins : Bins
        If they have no names, they are matched to all the frame's columns by position.
    frame : pyspark.sql.DataFrame
        It may be a stream.
    missing : {"code", "nan"}
        Whether a missing value becomes `bins.missing_code` among INT codes, or NaN among FLOAT.

    Returns
    -------
    pyspark.sql.DataFrame
        With every column in its place. A struct with a coded field gives way to its fields.

    Raises
    ------
    ValueError, TypeError
        If a column is absent, or not of the kind that the bins have. No job has then started.

    Examples
    --------
    >>> import ogive.spark
    >>> frame = spark.createDataFrame([("Ann", 17), ("Bo", 40)], "name string, age int")
    >>> ogive.spark.transform(ogive.Bins([17.5], columns=["age"]), frame).collect()
    [Row(name='Ann', age=0), Row(name='Bo', age=1)]
    """
    with importing:
        from ogive._spark.mapping import transform_frame

    if not isinstance(bins, Bins):
        raise TypeError(
            f"bins must be a Bins, such as sketch.bins() or binner.bins_, not {type(bins).__name__}"
        )
    return transform_frame(bins, frame, missing)


def predict(
    model: Booster,
    frame: Any,
    *,
    output: str = "prediction",
    raw: bool = False,
    n_rounds: int | None = None,
) -> Any:
    """Add a column with the result of `Booster.predict`, lazily.

    Parameters
    ----------
    model : Booster
        It is used as it is now, whatever it learns before the result is computed. If its columns
        have no names, they are matched to all the frame's by position.
    frame : pyspark.sql.DataFrame
        It may be a stream.
    output : str
        The new column's name.
    raw, n_rounds
        As in `Booster.predict`.

    Returns
    -------
    pyspark.sql.DataFrame
        The frame's columns, and then a DOUBLE, or for softmax an ARRAY with one for each class.

    Raises
    ------
    ValueError, TypeError
        If the model is not trained, a column is absent or of another kind, or `output` is taken.
        No job has then started.

    Examples
    --------
    >>> import ogive.spark
    >>> frame = spark.range(100)
    >>> model = ogive.Booster().fit(frame.toArrow(), np.arange(100) // 50)
    >>> round(ogive.spark.predict(model, frame).where("id = 90").first().prediction, 2)
    1.0
    """
    with importing:
        from ogive._spark.mapping import predict_frame

    if not isinstance(model, Booster):
        raise TypeError(
            f"model must be a Booster, such as estimator.booster_, not {type(model).__name__}"
        )
    if not isinstance(output, str):
        raise TypeError(f"output must be a column's name, not {type(output).__name__}")
    return predict_frame(model, frame, output, {"raw": raw, "n_rounds": n_rounds})
