# These use the Python at hand, which must have torch, pytest and precomp's dependencies. They
# install nothing, so they run on a machine without a network.
.PHONY: test-gpu bench-gpu

FROM_CHECKOUT := PYTHONPATH=.:cli:schemas $(PYTHON)

test-gpu:
	@$(PYTHON) -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch finds no GPU")'
	$(FROM_CHECKOUT) -m pytest tests/loading/test_gpu.py

bench-gpu:
	$(FROM_CHECKOUT) -m benchmarks.gpu $(ARGS)
