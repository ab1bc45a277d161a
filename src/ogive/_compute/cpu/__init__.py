"""Drivers that split per-row work into tasks for the CPU kernels."""
