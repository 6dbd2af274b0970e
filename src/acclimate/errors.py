"""Errors that a user can cause and fix. Each message names the cause and the place."""


class AcclimateError(Exception):
    """Base of every error that Acclimate raises on purpose."""


class DataError(AcclimateError, ValueError):
    """A data set cannot be read, or cannot be used for the job."""


class SampleError(DataError):
    """One sample is unusable. Its stream is left as it was."""


class SettingError(AcclimateError, ValueError):
    """An option has a value that cannot work."""


class ModelError(AcclimateError):
    """A model cannot be opened, saved or exported."""


class StoreError(AcclimateError):
    """The stream store cannot be reached, read or written."""
