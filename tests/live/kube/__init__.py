"""A real Kubernetes control plane, with the parts that run on nodes played by the tests."""
