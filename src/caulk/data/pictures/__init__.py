"""Images: their pixels, and which of them are near-copies. Only decoding needs Pillow."""
