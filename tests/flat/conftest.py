from tests.formats.conftest import read_options  # noqa: F401  (a fixture)
