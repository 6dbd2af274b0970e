from serving import load  # noqa: F401
