"""The user's rows and labels as arrays, and back."""
