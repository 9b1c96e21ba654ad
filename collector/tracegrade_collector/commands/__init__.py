"""Commands that run a collector or talk to one."""
