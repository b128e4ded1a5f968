"""`ow.autocast`: a dispatch key that converts operands by the policy in each entry."""
