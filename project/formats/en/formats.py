"""Records are read to the second, and across time zones."""

DATETIME_FORMAT = "Y-m-d H:i:s T"
