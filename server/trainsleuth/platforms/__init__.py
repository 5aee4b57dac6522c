"""Wire formats in, model out. All I/O of a diagnosis happens here."""
