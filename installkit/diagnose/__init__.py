"""From a log to the findings that name its cause."""
