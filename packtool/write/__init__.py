"""Making packs. A conversion is a plan of independent shards, so threads, processes and Ray all run one function."""
