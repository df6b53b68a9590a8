.PHONY: accuracy compare-trainers

accuracy: $(READY)
	$(if $(DATA),,$(error Name the dataset, as in: make accuracy DATA=data/lspet_coco))
	$(BIN)/python -m experiments.accuracy "$(DATA)" $(ARGS)

compare-trainers: .venv-trainers/.ready
	$(OFFLINE) $(TRAINERS)/bin/python -m experiments.trainers bench-data/trainers
