"""Each subcommand of `precomp` is one file, which parses, calls the library and prints."""
