"""Changes to a finished pack: --append and relabel, and the repair of a pack that has had them. No shard is changed."""
