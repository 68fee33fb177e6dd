"""Conversion of a `kernel_fn` and some tables to the arguments of a native call."""
