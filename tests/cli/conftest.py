from fixtures import first, fm, job, own_cache, public_data, week  # noqa: F401
