from fixtures import job, own_cache, public_data  # noqa: F401
