"""Training and prediction on Dask collections. Dask is imported only when one is passed."""
