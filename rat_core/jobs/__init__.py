"""Running many jobs on local workers or on Dask, and caching finished ones."""
