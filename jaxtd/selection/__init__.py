"""Choosing a model: reading the job from the data, cross-validating the recipes that suit it, and blending them."""
