pyproject-invalid:
  summary: The source's pyproject.toml is not valid
  remedy: Correct the file in the source, or give the recipe's build an edit that does.
