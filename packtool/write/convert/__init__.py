"""Step 2: samples become shards, each with a receipt, on threads, processes or Ray."""
