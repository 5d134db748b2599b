"""Proofs: launching the scripts of `installkit.proofs`, and judging what comes back."""
