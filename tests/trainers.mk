# Trains with other projects' trainers, which get an environment of their own. Ultralytics looks up
# hosts and sends usage data, so it runs in a network namespace that has only loopback.
.PHONY: test-trainers

TRAINERS := .venv-trainers
TRAINER_TESTS := PRECOMP_TEST_TRAINERS=1 $(TRAINERS)/bin/pytest
OFFLINE := unshare --map-root-user --net sh -c 'ip link set lo up && exec env "$$@"' sh

test-trainers: $(TRAINERS)/.ready
	$(TRAINER_TESTS) tests/trainers --ignore tests/trainers/test_ultralytics.py
	$(OFFLINE) $(TRAINER_TESTS) tests/trainers/test_ultralytics.py

# Ultralytics asks for OpenCV's GUI wheel, which would overwrite the headless one.
$(TRAINERS)/.ready: pyproject.toml requirements-trainers.txt
	test -x $(TRAINERS)/bin/pip || $(PYTHON) -m venv $(TRAINERS)
	$(TRAINERS)/bin/pip install --quiet -r requirements-trainers.txt --editable .
	$(TRAINERS)/bin/pip install --quiet --no-deps ultralytics==8.4.190 ultralytics-thop==2.2.3
	touch $@
