"""Using a trained model: predictions for clips, windows, frames and streams, and heat maps."""
