"""The pipeline behind `meanmap.hypothesis_tests`."""
