"""Drafting cases and explaining failures. Code decides what it can, and a model adds words."""
