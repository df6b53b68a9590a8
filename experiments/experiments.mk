.PHONY: accuracy

accuracy: $(READY)
	$(if $(DATA),,$(error Name the dataset, as in: make accuracy DATA=data/lspet_coco))
	$(BIN)/python -m experiments.accuracy "$(DATA)" $(ARGS)
