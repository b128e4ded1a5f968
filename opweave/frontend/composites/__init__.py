"""The rules of composite operators: plain code on tensors, with the schema's arguments in order."""
