# `make keras` trains on generated scenes, and `make keras SHARDS=shards/` on your own.
KERAS_ENV ?= .venv-keras
SHARDS ?= $(KERAS_ENV)/shards

.PHONY: keras

keras: $(KERAS_ENV)/.ready $(SHARDS:/=)/manifest.json
	KERAS_BACKEND=jax $(KERAS_ENV)/bin/python examples/keras_cam2bev.py $(SHARDS) $(ARGS)

$(KERAS_ENV)/shards/manifest.json: | $(KERAS_ENV)/.ready
	rm -rf $(KERAS_ENV)/scenes
	$(KERAS_ENV)/bin/python -m examples.cam2bev_scenes $(KERAS_ENV)/scenes
	$(KERAS_ENV)/bin/precomp build cam2bev --src $(KERAS_ENV)/scenes/model/config.yml \
		--set size=128x64 --out $(KERAS_ENV)/shards

$(KERAS_ENV)/.ready: pyproject.toml examples/requirements-keras.txt
	test -x $(KERAS_ENV)/bin/pip || $(PYTHON) -m venv $(KERAS_ENV)
	$(KERAS_ENV)/bin/pip install --quiet --constraint requirements-dev.txt \
		--requirement examples/requirements-keras.txt --editable .
	touch $@
