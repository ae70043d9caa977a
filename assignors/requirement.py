"""Refuses a kafka-python that lacks what the rest of the package imports."""

from kafka.version import __version__

if int(__version__.partition(".")[0]) < 3:
    raise ImportError(
        f"kafka-assignors needs kafka-python 3, but {__version__} is installed: "
        "pip install --upgrade 'kafka-python>=3.0.13,<3.1'"
    )
