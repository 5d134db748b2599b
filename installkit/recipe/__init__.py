"""YAML to a typed recipe: positions, variables, conditions and the schema."""
