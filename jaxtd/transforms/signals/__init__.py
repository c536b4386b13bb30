"""What the model sees of tracks. The same code runs in NumPy, to fit its scales, and on the device."""
