class InputError(Exception):
    """Something the user can fix. The scripts print it as one line, without a traceback."""
