"""What stands between a slow or compressed file and its reader: blocks, reading ahead and temporary files."""
