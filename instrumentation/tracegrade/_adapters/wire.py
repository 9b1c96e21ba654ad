def end_open_calls() -> None:
    return None
