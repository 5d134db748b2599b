"""Facts about the host: each is a command or a file, plus a pure parser."""
