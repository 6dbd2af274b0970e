"""Accuracy on a folder of real grouped data sets, beside hand-written rivals."""
