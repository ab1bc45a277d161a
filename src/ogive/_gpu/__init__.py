"""Drivers for the CUDA kernels beside them. They import CuPy, so import them on use.

Each runs on the device of its input and on that device's current stream. Reading a device array on
the host, by `get`, `int` or `float`, waits for that stream; nothing else does.
"""
