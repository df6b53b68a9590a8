"""Each module of this package gives one trainer its batches in the form that it expects."""
