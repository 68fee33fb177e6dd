"""Fitted transformations from tables to the features that kernels read."""
