"""The default model: a context, predictors that read it, their blend, and a class memory."""
