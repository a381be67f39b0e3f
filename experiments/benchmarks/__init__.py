"""Times the library against its peers. Run `python -m experiments.benchmarks --help`."""
