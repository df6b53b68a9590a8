"""These tests need the environment of `make test-trainers`, and nothing else collects them."""

import os

collect_ignore_glob = [] if os.environ.get("PRECOMP_TEST_TRAINERS") else ["test_*.py"]
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
