"""The closed form: a Gaussian belief from one fit."""
