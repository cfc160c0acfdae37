"""caulk inside other tools: pytest and IPython."""
