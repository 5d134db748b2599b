"""One file for each kind of step: how it is surveyed, checked, converged and proven."""
