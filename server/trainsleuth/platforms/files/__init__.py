"""Logs in local files, folders and standard input."""
