"""Runs the kernels over tables. `dispatch` alone picks the CPU or the GPU."""
