"""Compiled kernels. Their sources are in pyx/, and their types in the stubs here."""
