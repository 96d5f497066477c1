"""The errors that bgmsep raises on purpose."""


class BgmsepError(Exception):
    """A problem the user can fix. The message gives the cause and the remedy on one line."""


class InputError(BgmsepError, ValueError):
    """An array or an option that cannot be used."""


class MediaError(BgmsepError):
    """A file that cannot be read or written."""


class DeviceError(BgmsepError):
    """A GPU was asked for and cannot be used."""


class BankError(BgmsepError):
    """A bank that cannot be opened, or lacks what was asked of it."""
