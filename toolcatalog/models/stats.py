"""The rollups that the health pages read. Unlike records, they expire."""

from django.db import models


class Tally(models.Model):
    """How much of one measure a tool, an assistant or the workers had in one step of time."""

    #: The step's length and its start, in seconds and in seconds since the epoch.
    step_s = models.IntegerField()
    start = models.BigIntegerField()
    measure = models.CharField(max_length=24)
    #: A tool's id, an assistant's slug, or nothing.
    subject = models.CharField(max_length=64)
    #: For a measure that is a distribution, the value that was seen `amount` times.
    bucket = models.IntegerField()
    amount = models.BigIntegerField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["step_s", "start", "measure", "subject", "bucket"], name="one_tally"
            )
        ]
        indexes = [
            # It holds every column, in the order in which the pages group them.
            models.Index(
                fields=["step_s", "measure", "subject", "bucket", "start", "amount"], name="tallies"
            )
        ]

    def __str__(self) -> str:
        return f"{self.measure} of {self.subject}"


class Failure(models.Model):
    """One of a tool's last few failures."""

    tool_id = models.BigIntegerField(db_index=True)
    at = models.DateTimeField()
    trace_id = models.CharField(max_length=32)
    status = models.CharField(max_length=16)
    outcome_unknown = models.BooleanField()
    error = models.TextField()

    class Meta:
        default_permissions = ()
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.error


class SlowTurn(models.Model):
    """One of the few slowest turns in one step of time."""

    step_s = models.IntegerField()
    start = models.BigIntegerField()
    at = models.DateTimeField()
    trace_id = models.CharField(max_length=32)
    assistant = models.CharField(max_length=64)
    status = models.CharField(max_length=16)
    duration_ms = models.FloatField()

    class Meta:
        default_permissions = ()
        ordering = ["-duration_ms"]
        indexes = [models.Index(fields=["step_s", "start"], name="slow_turns")]

    def __str__(self) -> str:
        return f"Turn {self.trace_id}"
