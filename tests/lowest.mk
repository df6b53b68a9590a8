# Builds, loads and scores with the lowest version of each dependency that pyproject.toml allows.
.PHONY: test-lowest

LOWEST := .venv-lowest

test-lowest: $(LOWEST)/.ready
	$(LOWEST)/bin/pip install --quiet --no-deps .
	$(LOWEST)/bin/python -P tests/lowest.py

$(LOWEST)/.ready: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) -c 'import tomllib; print(*tomllib.load(open("$<", "rb"))["project"]["dependencies"], sep="\n")' \
		| sed 's/>=/==/' > $(LOWEST)/requirements.txt
	$(LOWEST)/bin/pip install --quiet --no-compile -r $(LOWEST)/requirements.txt
	touch $@
