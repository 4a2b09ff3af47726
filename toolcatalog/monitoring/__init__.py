"""What hears of calls and turns beside their records: metrics, logs, traces and rollups."""
