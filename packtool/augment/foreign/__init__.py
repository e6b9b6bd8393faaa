"""Steps that the kernel has no op for. Each runs as itself, between the steps that it has."""
