"""Input files as tables: format detection, CSV dialect inference and type conversion."""
