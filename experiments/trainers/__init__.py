"""This experiment trains Ultralytics' detector on its own loader and on precomp's."""
