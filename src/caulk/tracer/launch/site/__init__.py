"""The folder that a run puts on `PYTHONPATH`. Whatever is here, every child can import."""
