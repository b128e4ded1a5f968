"""What the entries of opset.yaml name: dtypes, schemas and rules. Nothing here imports xDSL."""
