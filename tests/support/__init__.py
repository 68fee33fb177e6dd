"""Oracles, data generators and assertions that the tests and the benchmarks share."""
