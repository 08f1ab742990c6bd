"""The file layouts of the public tracking benchmarks."""
