"""The compiled search over moves of one feature at a time, for beliefs whose structure is known.

A *variable* is a number that may move, or a category that may switch. Its *options* are the values that are
worth trying for one row. A *test* is a question that some nodes of the trees ask.
"""
