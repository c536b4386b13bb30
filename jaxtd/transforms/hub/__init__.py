"""A frozen model from the Hugging Face Hub, whose features are a stream."""
