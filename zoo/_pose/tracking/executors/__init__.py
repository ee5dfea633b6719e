"""Where the steps of tracking run: in this process, in local processes, or on a Dask cluster."""
