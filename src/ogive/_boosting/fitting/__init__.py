"""One call of `fit`, `fit_stream` or `ogive.dask.fit`, from its rows to its last round."""
