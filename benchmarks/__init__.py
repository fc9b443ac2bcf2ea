"""Times sotguard beside its peers. Run `python -m benchmarks --help`."""
