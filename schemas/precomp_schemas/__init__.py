"""The typed forms of recipes and manifests. `python -m precomp_schemas` writes their schemas."""
