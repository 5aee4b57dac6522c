"""Evidence in, verdict out. Nothing here does I/O, reads the clock or asks which platform it is on."""
