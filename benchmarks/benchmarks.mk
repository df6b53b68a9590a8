# The other loaders get an environment of their own, which the tests never need.
PEERS ?= .venv-peers

.PHONY: bench peers

bench: $(READY) $(PEERS)/.ready
	$(BIN)/python -m benchmarks --peers $(PEERS) $(ARGS)

peers: $(PEERS)/.ready

# A loader that does not install is reported as not run, so only the first two steps may fail.
# FFCV, Ultralytics and mmpose ask for OpenCV's GUI wheel, and litdata for more than it needs.
$(PEERS)/.ready: benchmarks/peers/requirements.txt
	test -x $(PEERS)/bin/pip || $(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet -r benchmarks/peers/requirements.txt
	-$(PEERS)/bin/pip install --quiet -c $< nvidia-dali-cuda120==2.4.0
	-$(PEERS)/bin/pip install --quiet spdl==0.8.0
	-$(PEERS)/bin/pip install --quiet -c $< addict json-tricks munkres rich scipy termcolor yapf
	-$(PEERS)/bin/pip install --quiet --no-deps litdata==0.2.76
	-$(PEERS)/bin/pip install --quiet --no-deps --no-build-isolation --no-cache-dir ffcv==1.0.2
	-$(PEERS)/bin/pip install --quiet -c $< pycocotools==2.0.11 matplotlib polars pyyaml
	-$(PEERS)/bin/pip install --quiet --no-deps ultralytics==8.4.190
	-$(PEERS)/bin/pip install --quiet --no-deps mmpose==1.3.2 mmengine==0.10.7 mmcv-lite==2.2.0
	touch $@
