"""From one clip's file, folder or array to its frames."""
