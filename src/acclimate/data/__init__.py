"""Reading data. Importing this needs only NumPy, msgspec and Pillow."""

from acclimate.data.cautions import cautions
from acclimate.data.dataset import Dataset
from acclimate.data.reading import read, read_for, times_of
from acclimate.data.schema import Column, Schema

__all__ = ["Column", "Dataset", "Schema", "cautions", "read", "read_for", "times_of"]
