"""The `precomp` command: one file a subcommand, which parses, calls the library and prints."""
