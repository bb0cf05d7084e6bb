from fixtures import first, fm, job, own_cache, public_data, week  # noqa: F401

# scripts/release-check runs these, by naming them.
collect_ignore = ["test_bundle.py", "test_install.py"]
