"""The xDSL dialects of the four stages, their text form and their verifiers."""
