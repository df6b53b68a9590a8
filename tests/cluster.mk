# Ray runs in namespaces of its own: it can reach nothing but loopback, and none of its processes
# outlasts the tests. Where the system allows none, the tests are skipped, and say why.
.PHONY: test-cluster

ISOLATED := unshare --map-root-user --net --pid --kill-child --mount-proc
CLUSTER_TESTS := $(BIN)/pytest tests/building/executors/test_cluster.py

test-cluster: $(READY)
	if $(ISOLATED) ip link set lo up; then \
		$(ISOLATED) sh -c 'ip link set lo up && PRECOMP_TEST_CLUSTER=1 $(CLUSTER_TESTS); exit $$?'; \
	else $(CLUSTER_TESTS); fi
