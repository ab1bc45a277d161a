"""Drivers for the CUDA kernels beside them. They import CuPy, so import them on use.

The engine's drivers make their input's device current; for the others, the op does. All run on the
current stream, and wait for it wherever the host needs a result: `get`, `int`, `float`, `bool`,
`flatnonzero` and `bincount`.
"""
