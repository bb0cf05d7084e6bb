from fixtures import first, fm, job, own_cache, public_data  # noqa: F401
