"""This package compares loaders, which it calls contenders, on one job.

A contender is a module with `batches(entry)`, an endless stream. One that has a format of its own
also has `write(records, folder)`. The other loaders run in an environment without precomp's
dependencies, so their modules import none of its kernels.
"""
