"""Step 3: the receipts become columns and a manifest, and the pack is published."""
