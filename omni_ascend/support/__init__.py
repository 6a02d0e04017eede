"""Plumbing that every package uses: files, text, addresses, the disk and subprocesses."""
