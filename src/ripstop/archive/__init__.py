"""Segments in object storage: reading them there, as one server or many, alone or on a Dask cluster."""
