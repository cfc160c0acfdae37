"""Start the user's script, module or notebook the way Python would."""
