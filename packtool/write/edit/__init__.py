"""No edit rewrites a shard. Killed at any moment, a pack is the old one or the new one.

- Splits are switched one after another.
- A running Reader or Dataset keeps the old pack, in new worker processes for up to five edits. A saved state fits only
  the pack that it was saved from.
- One command at a time changes a pack, and a second is refused. Edits of two splits can run at once, but one may stop
  if both add a class. Object storage has no locks, so there the first of two commands stops before it publishes: edit
  its splits one at a time.
"""
