"""Backup, deletion and retention."""
