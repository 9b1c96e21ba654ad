"""The schema as numbered SQL files, and the code that applies them. `runner.py` says how to write one."""
