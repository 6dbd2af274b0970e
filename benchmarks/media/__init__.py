"""Sound, text and photos, with default options."""
