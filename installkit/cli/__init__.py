"""The command line: arguments, and the terminal and JSON views."""
