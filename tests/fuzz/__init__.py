"""A differential fuzzer: the engine against plain Python, on objects that keep changing."""
