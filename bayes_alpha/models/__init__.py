"""The one reader of a fitted model: its decisions and classes, its structure, and its objective."""
