"""Reading data and preparing samples. Importing this needs only NumPy, msgspec and Pillow."""

from acclimate.data.cautions import cautions
from acclimate.data.cells import natural_sorted, printable
from acclimate.data.dataset import Dataset
from acclimate.data.prepare import (
    AnyPreprocessor,
    ImagePreprocessor,
    Preprocessor,
    TablePreprocessor,
    VectorPreprocessor,
    WindowPreprocessor,
    fit_preprocessor,
    prepare_all,
)
from acclimate.data.reading import read, read_for
from acclimate.data.schema import Column, Schema

__all__ = [
    "AnyPreprocessor",
    "Column",
    "Dataset",
    "ImagePreprocessor",
    "Preprocessor",
    "Schema",
    "TablePreprocessor",
    "VectorPreprocessor",
    "WindowPreprocessor",
    "cautions",
    "fit_preprocessor",
    "natural_sorted",
    "prepare_all",
    "printable",
    "read",
    "read_for",
]
