"""Standalone scripts that run in the target's interpreter. They import nothing from installkit, and suit Python 3.7."""
