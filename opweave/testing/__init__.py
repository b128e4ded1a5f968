"""What stands in for a GPU in tests."""
