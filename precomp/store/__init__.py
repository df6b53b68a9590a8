"""This package reads and writes datasets. docs/format.md describes every byte.

A sample is a set of named *members*, each a plain array or a run of bytes. A store writes them
through a `ShardWriter`, and maps them back as a `MappedShard`. Nothing outside this package knows
how a shard's files are laid out.
"""
