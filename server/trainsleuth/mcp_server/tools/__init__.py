"""The tools. Each public method of a `Tools` class is one, and its docstring is what a model reads."""
