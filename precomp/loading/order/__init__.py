"""The order of samples is a pure function of the seed, the epoch and the rank."""
